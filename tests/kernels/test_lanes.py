import numpy as np
import pytest

from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, bits, floats, ints, lane_index, maximum, minimum, total, where
from fewsplat.kernels.memory import gather, load, stack, store, zeros
from fewsplat.kernels.threads import jobs, run


@kernel
def maths(queue, x, out):
    n = len(x)
    for job in jobs(queue):
        i = job * LANES
        v = load(x, i)
        store(out, i, v.exp2())
        store(out, n + i, v.abs().log2())
        store(out, 2 * n + i, v.sigmoid())
        store(out, 3 * n + i, v.abs().sqrt() / 2 - v.floor())
        store(out, 4 * n + i, where((v > 1) | ~(v > -3), minimum(v, 5.0), -maximum(v, 0)))
        store(out, 5 * n + i, (v < 0) * v.exp())


def test_maths_agrees_with_numpy():
    x = np.random.default_rng(0).uniform(-20, 20, 1600).astype(np.float32)
    out = zeros((6, len(x)))
    run(maths, 100, x, out)
    chosen = np.where((x > 1) | (x <= -3), np.minimum(x, 5), -np.maximum(x, 0))
    roots = np.sqrt(abs(x)) / 2 - np.floor(x)
    expected = [np.exp2(x), np.log2(abs(x)), 1 / (1 + np.exp(-x)), roots, chosen, (x < 0) * np.exp(x)]
    np.testing.assert_allclose(out, expected, rtol=8e-6, atol=1e-6)


@kernel
def reverse(x, out):
    scratch = stack(np.float32, 16)
    store(scratch, 0, gather(x, 15 - lane_index()))
    store(out, 0, floats(ints(load(scratch, 0)) >> 1))
    return bits(load(x, 0) > 12.5), total(load(x, 0))


def test_gather_and_reductions():
    x, out = np.arange(16, dtype=np.float32), zeros(16)
    assert reverse(x, out) == (0b111 << 13, pytest.approx(120))
    np.testing.assert_array_equal(out, x[::-1] // 2)
