"""The scenes that the benchmarks use: folders under the data root, and which photos train and test."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Split:
    folder: str
    train: tuple[str, ...]
    test: tuple[str, ...]


def _splits(name, folder, test, *trains):
    sets = [tuple(train.split()) for train in trains]
    return {f"{name}-{len(train)}": Split(folder, train, tuple(test.split())) for train in sets}


def _fern(*numbers):
    return " ".join(f"IMG_{4000 + number}" for number in numbers)


def _dtu(*numbers):
    return " ".join(f"{number:06}" for number in numbers)


def _dense(name, folder, stems):
    """Every eighth photo is held out."""
    test = stems.split()[::8]
    return {f"{name}-all": Split(folder, tuple(stem for stem in stems.split() if stem not in test), tuple(test))}


SPLITS = {
    **_splits("narrow", "static/fountain", "0004 0006", "0003 0005 0007"),
    **_splits("fountain", "static/fountain", "0003 0007", "0002 0005 0008", "0000 0002 0004 0006 0008 0010"),
    **_splits(
        "fern",
        "static/fern",
        _fern(26, 34, 42),
        _fern(27, 36, 45),
        _fern(27, 30, 33, 38, 41, 45),
        _fern(27, 29, 30, 32, 33, 35, 37, 38, 40, 41, 43, 45),
    ),
    **_splits("fox", "static/fox", "0014 0019 0025 0027 0030", "0009 0022 0033", "0002 0009 0022 0033 0045 0084"),
    **_splits(
        "family",
        "static/family",
        "000327 000362 000396 000439 000474",
        "000301 000405 000500",
        "000301 000344 000379 000422 000457 000500",
    ),
    **_splits(
        "buddha", "static/buddha", "00006 00047 00049", "00028 00042 00046", "00010 00028 00042 00046 00055 00065"
    ),
    **_splits("dtu", "static/dtu_scan65", _dtu(23, 24, 26, 27, 31, 33), _dtu(22, 25, 28), _dtu(22, 25, 28, 40, 44, 48)),
    **_splits("n3dv", "dynamic/n3dv_frame0", "cam00 cam05 cam06", "cam04 cam07 cam15", "cam04 cam07 cam14 cam17"),
    **_dense("fern", "static/fern", _fern(*range(26, 46))),
    **_dense(
        "fox",
        "static/fox",
        "0002 0004 0009 0014 0019 0022 0025 0027 0030 0033 0039 0042 "
        "0045 0049 0072 0073 0077 0081 0084 0089 0094 0103 0108 0115",
    ),
}
SIX = ("fern-3", "fountain-3", "fox-3", "family-3", "buddha-3", "n3dv-3")
"""The scenes whose mean PSNR ablations report."""
