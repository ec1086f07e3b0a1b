"""Records, and the finished jobs of a stage that was cut short."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from fewsplat.runtime import kept as module
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.journal import Journal
from fewsplat.runtime.kept import keeping, kept
from fewsplat.runtime.records import read_record, write_record


@dataclass
class Box:
    content: object


def test_a_record_comes_back_with_its_types(tmp_path):
    arrays = np.arange(6, dtype=np.int32).reshape(2, 3).T, np.zeros((0, 2), bool), np.array(0.1), np.float32(0.1)
    value = Box({(1, 2): [None, "é\udcff", float("inf"), 2**70, True], "array": arrays})
    write_record(tmp_path / "a", value)
    assert repr(read_record(tmp_path / "a", [Box])) == repr(value)
    with pytest.raises(InputError, match="Box"):
        read_record(tmp_path / "a")


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """Runs a stage of ten jobs that was killed at the eighth, and gives those that really ran."""
    monkeypatch.setattr(module, "UNKEPT_SECONDS", 0)

    def run(key="a", killed_at=None):
        def square(job):
            if job == killed_at:
                raise KeyboardInterrupt
            ran.append(job)
            if job == 3:
                logging.getLogger("fewsplat").warning("three")
            return next(kept(partial(map, abs), [job])) ** 2

        ran = []
        with Journal() as journal, keeping(tmp_path, "squares", key, journal):
            results = [each for jobs in (range(5), range(5, 10)) for each in kept(partial(map, square), jobs)]
        assert results == [job**2 for job in range(10)] and journal.warnings == ["three"]
        return ran

    with pytest.raises(KeyboardInterrupt):
        run(killed_at=7)
    return run


def test_a_stage_goes_on_from_its_last_job_and_then_clears_up(stage, tmp_path):
    assert stage() == [7, 8, 9] and not any(tmp_path.iterdir())


def test_other_inputs_start_again(stage, tmp_path):
    assert stage("b") == list(range(10)) and not any(tmp_path.iterdir())


def test_a_damaged_or_missing_job_is_done_again(stage, tmp_path):
    files = sorted(tmp_path.iterdir())
    files[1].unlink(), files[3].write_bytes(b"")
    assert stage() == [1, 3, 7, 8, 9]
