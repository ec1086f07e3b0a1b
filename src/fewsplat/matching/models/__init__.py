"""Keypoint matching networks of `transformers`, one file each, named after the `model_type` in its config.json.

They are found by being here. A file defines `positions(model, first, second)`, which takes two grey pictures and
gives the matches' pixel positions (N, 2) in each, the likeliest first. A few pixels' error does no harm.
"""
