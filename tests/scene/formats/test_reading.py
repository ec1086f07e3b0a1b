import gzip
import io
import json
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
import splats
import zstandard
from PIL import Image

from fewsplat import InputError, Scene
from fewsplat.scene.viewpoint import viewpoints

FIELDS = ["x", "y", "z", "opacity", *(f"{n}_{i}" for n, k in (("f_dc", 3), ("scale", 3), ("rot", 4)) for i in range(k))]
ROW = [1, 2, 3, 0.5, 0.25, 0.5, 0.75, -1, -2, -3, 1, 0, 0, 0]


def header(count, fields=FIELDS, encoding="binary_little_endian", kind="float", end="\n"):
    lines = ["ply", f"format {encoding} 1.0", f"element vertex {count}", *(f"property {kind} {f}" for f in fields)]
    return end.join([*lines, "end_header", ""]).encode()


def load(path, content):
    path.write_bytes(content)
    return Scene.load(path)


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def as_version_4(raw):
    head = raw[:4] + struct.pack("<I", 4) + raw[8:15] + struct.pack("<BI12x16x", 1, 32)
    return head + zstandard.compress(raw[16:])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Small sound files, by name."""
    folder, scene = tmp_path_factory.mktemp("files"), Scene(splats.scene(1).gaussians[::700])
    for suffix in "ply", "splat", "spz", "sog":
        scene.export(folder / f"a.{suffix}")
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    chunk = [f"{end}_{kind}{axis}" for end in ("min", "max") for kind in ("", "scale_") for axis in "xyz"]
    packed = header(2, [f"packed_{name}" for name in ("position", "rotation", "scale", "color")], kind="uint")
    packed = packed.replace(
        b"element", header(1, chunk).split(b"1.0\n")[1][:-11].replace(b"vertex", b"chunk") + b"element"
    )
    return files | {
        "v4.spz": as_version_4(gzip.decompress(files["a.spz"])),
        "text.ply": header(2, encoding="ascii") + 2 * (" ".join(map(str, ROW)) + "\n").encode(),
        "packed.ply": packed + np.float32([0] * 6 + [1] * 6).tobytes() + bytes(range(32)),
    }


def test_files_of_other_programs_load_as_splat_transform_reads_them(data, tmp_path, splat_transform):
    paths = [p for p in (data / "formats").rglob("*") if p.suffix in (".ply", ".splat", ".spz", ".sog", ".json")]
    assert len(paths) >= 15
    for path in paths:
        ours, theirs = Scene.load(path), Scene.load(splat_transform(path, tmp_path / "theirs.ply"))
        camera = viewpoints(theirs)[0][0].resized(160, 120)
        assert ours.render(camera).alpha.max() > 0.05, path
        assert splats.likeness(theirs, ours, camera) > 45, path
        np.testing.assert_allclose(ours.gaussians.means, theirs.gaussians.means, atol=1e-4, err_msg=str(path))


@pytest.mark.parametrize("name", ["playbot.compressed.ply", "playbot_v3.spz", "playbot_v4.spz", "sog"])
def test_one_robot_looks_the_same_in_every_format(data, name):
    reference, other = (Scene.load(data / "formats/playbot" / file) for file in ("playbot.ply", name))
    assert splats.likeness(reference, other, viewpoints(reference)[0][0].resized(200, 150)) > 35


@pytest.mark.parametrize(
    "content",
    [
        header(1, end="\r\n") + np.array(ROW, "<f4").tobytes(),
        header(1, encoding="binary_big_endian") + np.array(ROW, ">f4").tobytes(),
        header(1, kind="float64") + np.array(ROW, "<f8").tobytes(),
        header(1, ["extra", *FIELDS[::-1]]) + np.array([9, *ROW[::-1]], "<f4").tobytes(),
        header(1, encoding="ascii", end="\r\n") + " ".join(map(str, ROW)).encode(),
    ],
    ids=["CRLF", "big-endian", "double", "reordered", "text"],
)
def test_a_ply_reads_the_same_however_it_is_laid_out(tmp_path, content):
    g = load(tmp_path / "a.PLY", content).gaussians
    assert [*g.means[0], *g.opacity_logits, *g.harmonics[0, 0], *g.log_scales[0], *g.quats[0]] == ROW


def test_a_point_cloud_is_not_taken_for_a_splat(tmp_path):
    with pytest.raises(InputError, match=r"a\.ply is not a Gaussian splat but a point cloud"):
        load(tmp_path / "a.ply", header(1, "xyz") + bytes(12))


@pytest.mark.parametrize("name", ["a.ply", "text.ply", "packed.ply", "a.splat", "a.spz", "v4.spz", "a.sog"])
def test_a_file_cut_short_is_named(tmp_path, files, name):
    assert len(load(tmp_path / name, files[name]).gaussians)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        load(tmp_path / name, files[name][:-7])


def test_rows_that_are_not_finite_are_dropped_with_a_warning(tmp_path, caplog):
    rows = np.array([ROW] * 5, "<f4")
    rows[0, 0], rows[1, 5], rows[2, 10], rows[3, 3] = np.nan, np.inf, 0, np.inf  # the last is merely opaque
    assert len(load(tmp_path / "a.ply", header(5) + rows.tobytes()).gaussians) == 2
    assert "Left out 3 Gaussians" in caplog.text
    with pytest.raises(InputError, match="no Gaussian that can be drawn"):
        load(tmp_path / "a.ply", header(1) + rows.tobytes())


def boastful(files, name, count):
    if name.endswith(".ply"):
        return header(count, encoding="ascii" if name == "text.ply" else "binary_little_endian") + b"1 " * 99
    if name.endswith(".spz"):
        raw = gzip.decompress(files["a.spz"])
        return (gzip.compress if name == "a.spz" else as_version_4)(raw[:8] + struct.pack("<I", count) + raw[12:])
    members = unzipped(files["a.sog"])
    return zipped(members | {"meta.json": json.dumps(json.loads(members["meta.json"]) | {"count": count})})


@pytest.mark.parametrize("count", [5000, 40_000_000, 2**32 - 1])
@pytest.mark.parametrize("name", ["a.ply", "text.ply", "a.spz", "v4.spz", "a.sog"])
def test_a_header_that_claims_too_much_is_refused_before_memory_is_taken(tmp_path, files, name, count):
    content = boastful(files, name, count)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"cut short|promises"):
            load(tmp_path / name, content)
        assert tracemalloc.get_traced_memory()[1] < 3e6
    finally:
        tracemalloc.stop()


def test_a_huge_picture_in_a_small_sog_is_never_decoded(tmp_path, files):
    Image.new("RGB", (2000, 2000)).save(file := io.BytesIO(), "WEBP", lossless=True, method=0)
    with pytest.raises(InputError, match=r"quats\.webp does not have"):
        load(tmp_path / "a.sog", zipped(unzipped(files["a.sog"]) | {"quats.webp": file.getvalue()}))


def test_an_unbundled_sog_names_only_files_beside_it(tmp_path, files):
    (tmp_path / "sog").mkdir()
    for name, content in unzipped(files["a.sog"]).items():
        (tmp_path / "sog" / name).write_bytes(content)
    assert len(Scene.load(tmp_path / "sog").gaussians)
    (tmp_path / "sog/quats.webp").rename(tmp_path / "quats.webp")
    meta = tmp_path / "sog/meta.json"
    with pytest.raises(InputError, match="is missing"):
        load(meta, meta.read_bytes().replace(b"quats.webp", b"../quats.webp"))


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at = int(len(content) * rng.random() ** 3)  # headers most often
        patch = [rng.bytes(1), b"\xff" * 4, bytes(4), b"-", b"9" * 12, b"", b"\n"][rng.integers(7)]
        content[at : at + rng.choice([len(patch), 1, 9])] = patch
    return bytes(content)


def damaged_inside(rng, name, content):
    """Past the checksums, where the damage reaches our own code."""
    if name == "a.spz":
        return gzip.compress(damaged(rng, gzip.decompress(content)))
    members = unzipped(content)
    if rng.random() < 0.5:
        member = rng.choice(list(members))
        return zipped(members | {member: damaged(rng, members[member])})
    meta = json.loads(members["meta.json"])
    part = [meta, *(value for value in meta.values() if isinstance(value, dict))][rng.integers(7)]
    part[rng.choice(list(part))] = [None, -1, 0, 1e400, "a", [], [1], {}, [[1, 2]] * 256, 10**30][rng.integers(10)]
    return zipped(members | {"meta.json": json.dumps(meta)})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.ply", "text.ply", "packed.ply", "a.splat", "a.spz", "v4.spz", "a.sog"])
def test_a_fuzzed_file_gives_sound_gaussians_or_one_line(tmp_path, files, name):
    rng, refused = np.random.default_rng(0), 0
    for trial in range(400):
        inside = name in ("a.spz", "a.sog") and trial % 4
        try:
            scene = load(
                tmp_path / name, damaged_inside(rng, name, files[name]) if inside else damaged(rng, files[name])
            )
        except InputError as error:
            refused += 1
            assert name in str(error) and "\n" not in str(error)
        else:
            assert all(np.isfinite(part).all() for part in vars(scene.gaussians).values())
            assert 0 < scene.unit < np.inf
    assert refused
