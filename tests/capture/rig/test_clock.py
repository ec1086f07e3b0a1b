"""Frames keep their place in time, whatever their stamps."""

import numpy as np
import pytest

from fewsplat.capture.rig import clock

EVERY = np.arange(40)


@pytest.mark.parametrize(
    "kept", [np.r_[:5, 9:40], np.r_[:10, 10:30:2, 30:40], np.r_[:6, 6:40:2], np.r_[:20, 20:40:1.5]]
)
@pytest.mark.parametrize("other", [EVERY, EVERY[:25]])
def test_dropped_frames_take_no_time_out_in_either_order(kept, other):
    for frames in (kept, other), (other, kept):
        times = [numbers / 30 for numbers in frames]
        assert clock.period(times) == pytest.approx(1 / 30)
        assert np.concatenate(clock.in_instants(times, times)) == pytest.approx(np.concatenate(frames))


@pytest.mark.parametrize(("jitter", "wander"), [(0, 0), (0.003, 0), (0.001, 0.03)])
def test_a_long_clip_with_rough_stamps_keeps_its_frame_numbers(jitter, wander):
    rng, numbers = np.random.default_rng(0), np.arange(3600)
    true = numbers * 1.001 / 30 + wander * np.sin(numbers / 500)
    short, long = ((true[:count] + rng.normal(0, jitter, count)).round(3) for count in (30, 3600))
    times = [short - short[0], long - long[0]]
    found = clock.in_instants(times, times)
    assert found[1] == pytest.approx(numbers) and np.rint(found[0]).tolist() == list(range(30))
    assert clock.period(times) == pytest.approx(1.001 / 30, rel=1e-3)
