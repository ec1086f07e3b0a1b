"""Random numbers that depend on a counter alone, so that the order of work cannot change them."""

from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, floats


@inline
def uniform(counter: Lanes, key: int) -> Lanes:
    """Between -1 and 1, for integer lanes. Each key gives another sequence."""
    mixed = counter * 0x2C1B3C6D + key * 0x297A2D39
    mixed = (mixed ^ (mixed >> 16)) * 0x21F0AAAD
    mixed = (mixed ^ (mixed >> 15)) * 0x735A2D97
    return floats(mixed ^ (mixed >> 15)) * 2.0**-31
