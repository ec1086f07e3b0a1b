"""A generated capture of any length and resolution: a walk along a painted wall, with boards standing before it.

Each photo adds a twentieth of a view, so ten times the photos show about ten times the scene.
"""

from functools import lru_cache

import cv2
import numpy as np

from fewsplat.capture.colmap import write_model
from fewsplat.capture.photo import Photo
from fewsplat.geometry.camera import Camera, look_at

STRIDE, WALL, FOCAL = 0.27, 5.0, 0.9  # between photos; from them to the wall; in picture widths
_PITCH = 2.0  # between the panels of a row


def camera_at(place, width):
    """`place` counts photos, and may lie between two."""
    eye = np.array([STRIDE * place, 0.25 * np.sin(1.1 * place), 0.2 * np.sin(0.4 * place)])
    pose = look_at(eye, eye + np.array([0.15 * np.sin(0.7 * place), -0.1 * eye[1], 1]), np.array([0.0, 1, 0]))
    height = 3 * width // 4
    return Camera(width, height, FOCAL * width, FOCAL * width, width / 2, height / 2, pose)


def photo_at(place, width, detail):
    """It has detail down to the pixels of a picture `detail` wide."""
    camera = camera_at(place, width)
    fine = camera_at(place, max(width, 2 * detail))
    canvas = np.zeros((fine.height, fine.width, 3), np.uint8)
    to_opencv = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
    for row, depth in enumerate((WALL, 4.1, 3.3, 2.5)):
        nearest = round(camera.centre[0] / _PITCH)
        for column in range(nearest - 3, nearest + 4):
            texture, frame = _panel(row, column, depth, detail)
            corners = frame @ [[0, texture.shape[1]], [0, len(texture)], [1, 1]]
            xs = fine.project(corners.T)[0][:, 0]
            if xs.max() > -0.05 * fine.width and xs.min() < 1.05 * fine.width:
                plane = fine.intrinsics @ fine.cam_from_world[:3] @ np.vstack([frame, [0, 0, 1]])
                warp = to_opencv @ plane @ np.linalg.inv(to_opencv)
                cv2.warpPerspective(texture, warp, canvas.shape[1::-1], canvas, borderMode=cv2.BORDER_TRANSPARENT)
    pixels = cv2.resize(canvas, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
    return Photo(f"{place:06.1f}".replace(".", "_") + ".jpg", pixels, camera)


def write(folder, photos, width, detail):
    """A posed capture of `photos` photos in `folder`, and in `folder / "test"` three views from between them."""
    between = np.linspace(0, photos - 2, 3).round() + 0.5
    for root, places in (folder / "input", range(photos)), (folder / "test", np.unique(between)):
        (root / "images").mkdir(parents=True)
        written = []
        for place in places:
            photo = photo_at(place, width, detail)
            cv2.imwrite(str(root / "images" / photo.name), photo.pixels[..., ::-1])
            written.append(Photo(photo.name, photo.pixels[:0].copy(), photo.camera))
        write_model(root / "sparse/0", written)
    return folder / "input", folder / "test"


@lru_cache(32)
def _panel(row, column, depth, detail):
    """A texture, and the 3x3 matrix from its pixel positions (x, y, 1) to the world."""
    random, density = np.random.default_rng([row, column + 100]), FOCAL * detail / depth
    if row:
        size, turn = random.uniform((0.4, 0.5), (0.8, 1.2)), random.uniform(-0.6, 0.6)
        middle = np.array([_PITCH * (column + random.uniform(-0.25, 0.25)), random.uniform(-0.25, 0.25) * depth, depth])
    else:
        size, turn, middle = np.array([1.02 * _PITCH, 6.0]), 0.0, np.array([_PITCH * column, 0, depth])
    texture = _painting(random, *np.rint(size * density).astype(int).tolist(), density)
    axes = np.array([[np.cos(turn), 0], [0, 1], [np.sin(turn), 0]])
    return texture, np.column_stack([axes / density, middle - axes @ size / 2])


def _painting(random, width, height, density):
    """Noise at every scale, under discs of every size."""
    picture = np.tile(random.uniform(70, 180, 3).astype(np.float32), (height, width, 1))
    for cell in 2.0 ** np.arange(1, np.log2(density)):
        noise = random.standard_normal((int(height / cell) + 2, int(width / cell) + 2, 1), np.float32)
        tint = random.uniform(4, 12, 3).astype(np.float32)
        picture += cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)[..., None] * tint
    discs = np.zeros((height, width, 3), np.uint8)
    for radius in sorted(2 / random.uniform(4 / density, 1, width * height // 600), reverse=True):
        centre, colour = random.integers((width, height)).tolist(), random.integers(90, size=3).tolist()
        cv2.circle(discs, centre, int(min(radius, density / 6)), colour, -1, cv2.LINE_AA)
    return (picture + discs - 20).clip(0, 255).astype(np.uint8)
