"""Random numbers that depend on a counter alone, so that the order of work cannot change them."""

from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, floats


@inline
def uniform(counter: Lanes, key: int) -> Lanes:
    """Between -1 and 1, for integer lanes. Each key gives another sequence."""
    mixed = _folded(counter * 0x2C1B3C6D + key * 0x297A2D39, 16) * 0x21F0AAAD
    return floats(_folded(_folded(mixed, 15) * 0x735A2D97, 15)) * 2.0**-31


@inline
def _folded(x: Lanes, shift: int) -> Lanes:
    return x ^ (x >> shift & (1 << 32 - shift) - 1)  # Triton shifts the sign in, and lanes shift zeros in
