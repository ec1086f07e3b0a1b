"""Choosing how freely lenses may differ from their guesses and from each other.

More freedom always fits a little better, since it soaks up rolling shutter and other errors that nothing here
models, and it then bends the poses. So each freedom must save a set share of the cost.
"""

from dataclasses import replace

import numpy as np

from fewsplat.poses.bundle import State, adjust
from fewsplat.poses.model import ANY_FOCAL, Model, Slack

ZOOMED = Slack(own_focal=ANY_FOCAL)
_OFF_AXIS = Slack(centre=0.005)
_CHARGES = {
    Slack(): 0.0,
    _OFF_AXIS: 0.05,  # a sensor mounted off the axis
    Slack(exif_focal=ANY_FOCAL): 0.10,  # EXIF that outlived a crop
    Slack(own_centre=0.005): 0.12,  # a stabiliser that shifts each photo
    ZOOMED: 0.22,  # equal sizes from different cameras
    Slack(exif_focal=ANY_FOCAL, own_focal=ANY_FOCAL, own_centre=0.1): 0.45,  # photos cropped off centre
}


def charge(model: Model) -> float:
    """The share of the cost that the model's freedom must save."""
    # Errors that differ from photo to photo cannot keep pulling a shared centre one way.
    sharing = np.bincount(model.devices[list(model.poses)]).max()
    return _CHARGES[model.slack] * (min(1, 3 / sharing) ** 2 if model.slack == _OFF_AXIS else 1)


def with_best_slack(state: State) -> State:
    """`state` itself, or the same sightings adjusted under the freedom that pays best."""
    cost, paid = state.cost(state.noise), charge(state.model)
    best, least = state, 1 + paid
    for slack in _CHARGES:
        model = replace(state.model, slack=slack)
        covariance, due = model.lens_covariance(), charge(model)
        if np.array_equal(covariance, state.model.lens_covariance()):
            continue
        # One step's promise is about half of what a robust cost goes on to lose.
        if due < paid or 2.5 * state.promise_under(np.linalg.inv(covariance)) > (due - paid) * cost:
            trial = adjust(model, state.sight.tracks, 12)
            if (total := trial.cost(state.noise) / cost + due) < least:
                best, least = trial, total
    return best
