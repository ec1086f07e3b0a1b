"""Seeded damage to a file, for the readers' tests."""

import re
import warnings

import numpy as np

from fewsplat.runtime.errors import InputError

WORDS = b"", b"0", b"-1", b"nan", b"inf", b"1e300", b"1e-300", b"99999999999", b"x", b"[]", b"null", b'""'


def damaged(whole, random):
    """Cut short, with bytes overwritten, or with one number replaced."""
    at, numbers = int(random.integers(len(whole))), list(re.finditer(rb"-?\d[\d.e-]*", whole))
    kind = random.integers(4 if numbers else 2)
    if kind == 0:
        return whole[:at]
    if kind == 1:
        noise = random.bytes(int(random.integers(1, 5)))
        return whole[:at] + noise + whole[at + len(noise) :]
    number = numbers[random.integers(len(numbers))]
    return whole[: number.start()] + WORDS[random.integers(len(WORDS))] + whole[number.end() :]


def assert_sound_or_refused(path, read_cameras, rounds=60):
    """However `path` is damaged, `read_cameras()` gives usable cameras or a one-line InputError."""
    whole, random, refusals = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(rounds):
        path.write_bytes(damaged(whole, random))
        try:
            with warnings.catch_warnings(action="ignore"):
                cameras = read_cameras()
        except InputError as error:
            assert "\n" not in str(error)
            refusals += 1
        else:
            for camera in cameras:
                assert np.isfinite(camera.intrinsics).all() and np.isfinite(camera.cam_from_world).all()
                assert camera.fx > 0 and camera.fy > 0
    assert refusals > 5
