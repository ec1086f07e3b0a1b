import tracemalloc

import numpy as np
from safetensors.numpy import load_file

from fewsplat.runtime.tensors import read_tensors, write_tensors


def test_the_library_reads_what_is_written_without_a_copy(tmp_path):
    arrays = {kind: np.arange(15).reshape(3, 5).astype(kind)[:, ::2].T for kind in "?BbHhIiLlefd"}
    arrays |= {"large": np.ones(1 << 20), "empty": np.zeros((0, 3))}
    tracemalloc.start()
    write_tensors(tmp_path / "a", 1, arrays, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    found = load_file(tmp_path / "a"), read_tensors(tmp_path / "a", 1)[0]
    assert peak < arrays["large"].nbytes / 2
    for name, array in arrays.items():
        for each in found:
            np.testing.assert_array_equal(each[name], array, strict=True)
