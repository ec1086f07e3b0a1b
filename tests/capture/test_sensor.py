from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fewsplat.capture.decode import guessed_camera, read_photo
from fewsplat.capture.photo import Distortion, Photo, Source
from fewsplat.capture.sensor import find_depth_files, placed, read_sensor
from fewsplat.capture.sensor_lidar import project_scan
from fewsplat.capture.sensor_settings import SensorSettings
from fewsplat.runtime.errors import InputError

PHOTO = Photo("a.jpg", np.zeros((60, 80, 3), np.uint8), guessed_camera((80, 60)))
DEPTH = np.random.default_rng(0).integers(4, 40, (60, 80)) / 4
EYE = "1 0 0 0 1 0 0 0 1"
PINHOLE, AXES = "50 0 39.5 0 0 50 29.5 0 0 0 1 0", ("0 -1 0", "0 0 -1", "1 0 0")


def saved(folder, name, values):
    if name.lower().endswith(".npy"):
        with (folder / name).open("wb") as file:
            np.save(file, values)
    else:
        Image.fromarray(values).save(folder / name)
    return folder / name


@pytest.mark.parametrize(
    ("name", "values", "scale"),
    [
        ("a.png", np.uint16(1000 * DEPTH), None),
        ("a.png", np.uint16(256 * DEPTH), 256),
        ("a.png", np.uint16(256 * DEPTH), 1 / 256),
        ("a.tiff", np.float32(DEPTH), None),
        ("a.NPY", DEPTH[..., None], None),
        ("a.npy", np.asfortranarray(1000 * DEPTH, ">f4"), 1000),
    ],
)
def test_every_container_and_unit_gives_metres(tmp_path, name, values, scale):
    depth = read_sensor(saved(tmp_path, name, values), PHOTO, SensorSettings(scale))
    np.testing.assert_allclose(depth, DEPTH, rtol=1e-6)


def test_every_way_to_say_unknown_gives_zero():
    holed, counts = DEPTH.copy(), np.uint16(1000 * DEPTH)
    holed[0, :5], counts[0, :5] = (np.nan, np.inf, -np.inf, -1, 0), 65535
    for values in (holed, counts):
        assert np.flatnonzero(read_sensor(values, PHOTO, SensorSettings()) == 0).tolist() == [0, 1, 2, 3, 4]


def test_another_resolution_moves_measurements_without_blending():
    depth = read_sensor(DEPTH[1::4, 1::4], PHOTO, SensorSettings())
    assert np.count_nonzero(depth) == 300 and (depth[2::4, 2::4] == DEPTH[1::4, 1::4]).all()
    fine = np.zeros((600, 800))
    fine[301, 409] = 2.5
    assert np.argwhere(read_sensor(fine, PHOTO, SensorSettings()) == 2.5).tolist() == [[30, 40]]


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("a.npy", 1000 * DEPTH, "1000 to 9750 m if it is in metres"),
        ("a.png", np.uint16(DEPTH), "millimetres, as assumed"),
        ("a.png", np.uint8(np.dstack([20 * DEPTH] * 3)), "from 20 to 195, a picture rather than depth"),
        ("a.png", np.uint8(20 * DEPTH), "a picture rather than depth"),
        ("a.npy", DEPTH[:45], "80x45 but a.jpg is 80x60"),
        ("a.npy", np.array([{}]), "cannot be read"),
    ],
)
def test_a_wrong_unit_kind_or_shape_is_refused(tmp_path, name, values, words):
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        read_sensor(saved(tmp_path, name, values), PHOTO, SensorSettings())


def test_depth_may_fit_a_turned_photo_as_stored_or_upright(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(np.rot90(PHOTO.pixels)).save(tmp_path / "a.jpg", exif=exif)
    photo = read_photo(tmp_path / "a.jpg", "a.jpg", 80)
    for values in (DEPTH, np.rot90(DEPTH)):
        np.testing.assert_array_equal(read_sensor(values, photo, SensorSettings()), DEPTH)


def test_measurements_are_undistorted_with_their_photo():
    photo = replace(PHOTO, source=Source((80, 60), distortion=Distortion("SIMPLE_RADIAL", (-0.3,))))
    ray = np.array([35.5, 25.5]) / 80
    x, y = (80 * ray * (1 - 0.3 * ray @ ray) + (40, 30)).astype(int)
    depth = np.zeros((60, 80), np.float32)
    depth[y, x] = 2
    assert np.argwhere(placed(depth, photo)).tolist() == [[55, 75]]


def test_files_are_matched_by_stem_in_any_case_and_arrays_beat_previews(tmp_path, caplog):
    for name in ("Café 1.PNG", "b.png", "b.npy", "._c.png"):
        (tmp_path / name).touch()
    found = find_depth_files(["café 1.jpg", "b.jpg", "c.jpg"], tmp_path)
    assert {name: path.name for name, path in found.items()} == {"café 1.jpg": "Café 1.PNG", "b.jpg": "b.npy"}
    assert "c.jpg" in caplog.text


@pytest.mark.parametrize(
    "calibration",
    [
        {"calib/a.txt": f"P2: {PINHOLE}\nR0_rect: {EYE}\nTr_velo_to_cam: {' 0 '.join(AXES)} 0\n\n"},
        {"calib.txt": f"\ufeffP2: {PINHOLE}\r\nTr: {' 0 '.join(AXES)} 0"},
        {
            "calib_cam_to_cam.txt": f"calib_time: 9-Jan\nP_rect_02: {PINHOLE}\nR_rect_00: {EYE}",
            "calib_velo_to_cam.txt": f"R: {' '.join(AXES)}\nT: 0 0 0",
        },
    ],
)
def test_a_scan_is_projected_without_what_is_hidden_or_behind(tmp_path, calibration):
    def point(column, row, z):
        return z, -(column - 39.5) * z / 50, -(row - 29.5) * z / 50, 0.5

    wall = [(column, row) for row in (20, 22, 24) for column in (10, 12, 14)]
    points = [*(point(*at, 5) for at in wall), point(11, 21, 20), point(60, 40, 20), point(30, 30, -5)]
    for folder in ("velodyne", "calib"):
        (tmp_path / folder).mkdir()
    np.array(points, "<f4").tofile(scan := tmp_path / "velodyne/a.bin")
    with pytest.raises(InputError, match="no calibration"):
        read_sensor(scan, PHOTO, SensorSettings(calibration=tmp_path / "calib"))
    for name, content in calibration.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    depth = read_sensor(scan, PHOTO, SensorSettings())
    assert {(x, y): depth[y, x] for y, x in np.argwhere(depth)} == dict.fromkeys(wall, 5) | {(60, 40): 20}


def test_a_real_scan_lands_where_kittis_own_projection_does(data):
    folder = data / "rgbd/kitti_raw"
    expected = np.asarray(Image.open(folder / "depth/0000000000.png")) / 256
    depth = project_scan(folder / "velodyne/0000000000.bin", None, None, (1242, 375))
    np.testing.assert_allclose(depth, expected, atol=0.01)


def street(folder, name, counts_a_metre, size=(1242, 375)):
    """The file and the photo of a frame with one point at 6 m and one at 60 m."""
    counts = np.zeros(size[::-1], np.uint16)
    counts[-1, 0], counts[0, -1] = 6 * counts_a_metre, 60 * counts_a_metre
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return saved(folder, name, counts), Photo("a.jpg", np.zeros((*counts.shape, 3), np.uint8), guessed_camera(size))


@pytest.mark.parametrize(
    ("name", "counts", "size"),
    [
        ("drive/proj_depth/groundtruth/image_02/0000000005.png", 256, (1242, 375)),
        ("val/velodyne_raw/a.png", 256, (608, 176)),
        ("2011_09_26_drive_0002_sync_groundtruth_depth_0000000005_image_02.png", 256, (1216, 352)),
        ("KITTI_raw/depth/a.png", 256, (1224, 370)),
        ("KITTI_raw/depth/a.png", 1000, (1224, 370)),
        ("depth/a.png", 1000, (1242, 375)),
        ("kitties/a.png", 1000, (80, 60)),
    ],
)
def test_the_unit_of_a_street_is_found_where_the_input_shows_it(tmp_path, name, counts, size):
    depth = read_sensor(*street(tmp_path, name, counts, size), SensorSettings())
    np.testing.assert_allclose(depth[depth > 0], [60, 6], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "counts", "size"),
    [("depth/a.png", 256, (1216, 352)), ("kitti/a.png", 256, (80, 60)), ("velodyne_raw/a.png", 1000, (1216, 352))],
)
def test_a_unit_in_doubt_is_refused_until_it_is_stated(tmp_path, name, counts, size):
    given = street(tmp_path, name, counts, size)
    with pytest.raises(InputError, match=r"KITTI's unit but .* --depth-scale 256 or"):
        read_sensor(*given, SensorSettings())
    assert read_sensor(*given, SensorSettings(counts)).max() == pytest.approx(60)
