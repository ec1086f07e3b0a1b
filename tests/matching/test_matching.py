from dataclasses import replace

import cv2
import numpy as np
import pytest
import raycast

from fewsplat.capture.photo import Photo
from fewsplat.matching.graph import Graph, groups
from fewsplat.matching.network import load_matcher
from fewsplat.matching.pair import match_pair
from fewsplat.matching.picture import picture
from fewsplat.matching.seeds import from_positions
from fewsplat.matching.sift import QUICK, SLANTED, Sift
from fewsplat.runtime.errors import InputError


def pictures(*views):
    return [picture(photo) for photo in raycast.capture(views).photos]


def transferred(view, first, second, positions):
    """Where the surface at `positions` of the first picture truly is in the second."""
    x, y = np.float32(positions * view.camera.width / first.camera.width - 0.5).T
    depth = cv2.remap(view.depth, x[None], y[None], cv2.INTER_LINEAR)[0]
    return second.camera.project(first.camera.unproject(positions, depth))[0]


def misses(view, first, second, pair):
    return np.linalg.norm(transferred(view, first, second, pair.forward.starts) - pair.forward.ends, axis=1)


def test_matches_are_dense_and_land_within_a_fraction_of_a_pixel():
    views = raycast.views()
    first, second = pictures(views[0], views[2])
    errors = misses(views[0], first, second, match_pair(first, second, Sift(QUICK)(first, second)))
    assert len(errors) > 0.5 * len(first.anchors)
    assert np.median(errors) < 0.3
    assert (errors < 2).mean() > 0.85


def test_a_few_rough_positions_grow_into_the_same_matches():
    views = raycast.views()
    first, second = pictures(views[0], views[2])
    starts = np.mgrid[150:350:25, 40:140:25].reshape(2, -1).T.astype(float)
    ends = transferred(views[0], first, second, starts) // 6 * 6 + 3
    errors = misses(views[0], first, second, match_pair(first, second, from_positions(starts, ends)))
    assert len(errors) > 10 * len(starts)
    assert np.median(errors) < 0.3


def test_photos_of_different_scenes_do_not_match():
    first, second = pictures(raycast.views()[0], raycast.views(seed=1)[0])
    assert match_pair(first, second, Sift(QUICK)(first, second)) is None


def test_nothing_masked_is_matched():
    photos = raycast.capture(raycast.views()[:2]).photos
    mask = np.ones((150, 200), bool)
    mask[:, 100:] = False
    first, second = picture(photos[0]), picture(replace(photos[1], mask=mask))
    pair = match_pair(first, second, Sift(QUICK)(first, second))
    assert pair.strength > 500
    assert pair.positions[1][:, 0].max() < second.camera.width / 2


def test_slanted_looks_match_a_surface_that_plain_sift_cannot():
    view = raycast.views(1, 400, 300)[0]
    squeezed = cv2.resize(view.pixels, (110, 300), interpolation=cv2.INTER_AREA)
    squeezed = np.pad(squeezed, ((0, 0), (0, 290), (0, 0)))
    first, second = (picture(Photo("a", pixels, view.camera)) for pixels in (view.pixels, squeezed))
    assert match_pair(first, second, Sift(QUICK)(first, second)) is None
    here, there = match_pair(first, second, Sift(SLANTED)(first, second)).positions
    assert len(here) > 200
    assert np.median(np.abs(here * (110 / 400, 1) - there)) < 0.2


def test_retrieval_pairs_photos_of_one_scene_and_stays_linear():
    views = [raycast.views(seed=seed)[i] for i in range(4) for seed in range(3)]
    graph = Graph(raycast.capture(views).photos, seed=0)
    best = [graph.partners([i], range(12), 1).pop() for i in range(12)]
    assert all(i % 3 == j % 3 for i, j in best)
    assert len(graph.likely()) <= 6 * 12 - 24


def test_groups_are_listed_largest_first():
    assert groups(6, [(4, 5), (1, 2), (2, 5)]) == [[1, 2, 4, 5], [0], [3]]


def test_a_saved_network_seeds_matches_between_shifted_pictures(tmp_path):
    """Even random convolutions give equal features for equal pixels."""
    import torch
    from transformers import EfficientLoFTRConfig, EfficientLoFTRForKeypointMatching

    torch.manual_seed(0)
    config = EfficientLoFTRConfig(
        stage_num_blocks=[1, 1, 1, 1], out_features=[8, 16, 32, 64], hidden_size=64, num_attention_layers=1,
        coarse_matching_threshold=0.0, coarse_matching_temperature=0.1,
    )  # fmt: skip
    model = EfficientLoFTRForKeypointMatching(config).train()
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 200, (120, 700)), (0, 0), 1.5)
    with torch.no_grad():
        for weights in model.efficientloftr.local_feature_transformer.parameters():
            weights.zero_()
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.reset_parameters()
                layer.momentum = 1.0
        model.efficientloftr.backbone(torch.tensor(noise / 255).float()[None, None])  # sets the features' scale
    model.save_pretrained(tmp_path)
    wide = np.repeat(noise.clip(0, 255).astype(np.uint8)[..., None], 3, axis=2)
    camera = raycast.arc_camera(0, 640, 96)
    first, second = (picture(Photo("a", wide[y : y + 96, x : x + 640], camera)) for x, y in ((0, 0), (32, 16)))
    here, there = match_pair(first, second, load_matcher(str(tmp_path))(first, second)).positions
    assert len(here) > 500
    assert np.median(np.abs(here - there - (32, 16))) < 0.1


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path.name} cannot be loaded"):
        load_matcher(str(tmp_path))


def test_a_model_of_another_type_is_named(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match=r"it is a bert model.*efficientloftr"):
        load_matcher(str(tmp_path))
