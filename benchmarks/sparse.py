"""What other trainers start from: SIFT points triangulated by pycolmap under the given cameras."""

import tempfile
from pathlib import Path

import numpy as np

from fewsplat.capture.colmap import write_model
from fewsplat.capture.lens import colmap
from fewsplat.capture.load import load_capture
from fewsplat.capture.photo import Photo
from fewsplat.capture.settings import CaptureSettings
from fewsplat.pipeline.output import write_png


def write_dataset(folder, photos, points=None, colours=None):
    """A COLMAP folder of exactly these pixels and cameras."""
    photos = [Photo(f"{photo.stem}.png", photo.pixels, photo.camera) for photo in photos]
    write_model(folder / "sparse/0", photos, points, colours)
    for photo in photos:
        write_png(folder / "images" / photo.name, photo.pixels)


def sift_points(source, views):
    """(N, 3) points and uint8 colours, from the named photos alone at full size. Two-view tracks are kept."""
    pycolmap, photos = colmap(), load_capture(source, CaptureSettings(views, size=4096)).photos
    pycolmap.logging.minloglevel = 2
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_dataset(folder, photos)
        model, database = pycolmap.Reconstruction(folder / "sparse/0"), folder / "features.db"
        with pycolmap.Database.open(database) as opened:
            for number in sorted(model.cameras):
                opened.write_camera(model.cameras[number], use_camera_id=True)
                opened.write_rig(model.rigs[number], use_rig_id=True)
            for number in sorted(model.images):
                opened.write_frame(model.frames[number], use_frame_id=True)
                opened.write_image(model.images[number], use_image_id=True)
        pycolmap.extract_features(database, folder / "images")
        pycolmap.match_exhaustive(database)
        options = pycolmap.IncrementalPipelineOptions()
        options.triangulation.ignore_two_view_tracks = False
        found = pycolmap.triangulate_points(model, database, folder / "images", folder, options=options).points3D
        return np.array([p.xyz for p in found.values()]), np.array([p.color for p in found.values()], np.uint8)
