"""Warnings about the shape of a posterior: separate modes, label switching and regions of zero density."""

import math

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.errors import PosterityWarning
from posterity.inference.draws import element_labels
from posterity.wording import FEW, listed

FREE_CROSSINGS = 2
LEAST_MODE_SHARE = 0.005
WELL_MIXED_CROSSINGS = 100

SEARCH_DOUBT = PosterityWarning(
    "multimodal",
    "The posterior has many separate peaks, and the search seldom reached the best that it found, so there may be a "
    "better one. These figures describe that peak. Compare fits with other seeds, or give starting values or priors "
    "that suit the data.",
)


def coordinate_labels(target: Target, chosen: list[int]) -> list[str]:
    """The elements that these coordinates stand for or, where a transform mixes them, their variables."""
    outputs = {output.name: output for output in target.outputs}
    places = [(each.name, each.offset, each.size) for each in target.coordinates if not each.held]
    if not places:
        every = [label for output in target.outputs for label in element_labels(output)]
        return [every[coordinate] for coordinate in chosen]
    labels = []
    for coordinate in chosen:
        name, offset, size = next(place for place in places if 0 <= coordinate - place[1] < place[2])
        whole = name in outputs and len(outputs[name].shape) < 2 and math.prod(outputs[name].shape) == size
        labels.append(element_labels(outputs[name])[coordinate - offset] if whole else name)
    return list(dict.fromkeys(labels))


def _nearest_modes(positions: NDArray, modes: NDArray) -> NDArray:
    """`modes` are laid out as `native.jumps` says."""
    dimension = positions.shape[2]
    return np.argmin([np.square((positions - mode[0]) @ mode[2 + dimension :].T).sum(axis=2) for mode in modes], axis=0)


def joined_modes(positions: NDArray, modes: NDArray) -> NDArray:
    """A number for each mode, the same for those between which these chains moved freely without jumps."""
    groups = np.arange(len(modes))
    if len(modes):
        nearest = _nearest_modes(positions, modes)
        crossings = np.zeros((len(modes), len(modes)))
        np.add.at(crossings, (nearest[:, :-1], nearest[:, 1:]), 1)
        for first, second in np.argwhere(np.minimum(crossings, crossings.T) >= FREE_CROSSINGS):
            groups[groups == groups[second]] = groups[first]
    return groups


def modes_doubt(target: Target, positions: NDArray, modes: NDArray, groups: NDArray) -> PosterityWarning | None:
    """Groups of modes count as separate if few draws lie between them."""
    if len(modes) < 2:
        return None
    centres, inverses = modes[:, 0], modes[:, 2 + target.dimension :]
    nearest = groups[_nearest_modes(positions, modes)]
    shares = np.bincount(nearest.ravel(), minlength=len(modes)) / nearest.size
    main, *others = (int(mode) for mode in np.argsort(-shares) if shares[mode] > LEAST_MODE_SHARE)
    apart, separation = [main], np.zeros(target.dimension)
    for other in others:
        here, there = positions[nearest == main], positions[nearest == other]
        gap = centres[other] - centres[main]
        weights = inverses[main].T @ inverses[main] @ gap
        along_here, along_there = here @ weights, there @ weights
        if along_there.mean() - along_here.mean() > 2.5 * (along_here.std() + along_there.std()):
            apart.append(other)
            separation = np.maximum(separation, np.abs(gap) / (here.std(axis=0) + there.std(axis=0)))
    if len(apart) < 2:
        return None
    names = listed(coordinate_labels(target, np.flatnonzero(separation > 0.5 * separation.max()).tolist()), FEW)
    entries = min(int(((nearest[:, 1:] == mode) & (nearest[:, :-1] != mode)).sum()) for mode in apart)
    found = f"The posterior has {len(apart)} separate modes, which differ in {names}"
    if entries < WELL_MIXED_CROSSINGS:
        advice = "The chains seldom crossed between them, so their weights, and these figures, cannot be trusted."
        return PosterityWarning("multimodal", f"{found}. {advice} Use priors or bounds to fit one mode at a time.")
    held = listed([f"{shares[mode]:.0%}" for mode in apart], FEW)
    return PosterityWarning(
        "multimodal",
        f"{found} and hold {held} of the draws. The chains jumped between "
        "them, so each has its right weight, but a mean or an interval describes them poorly. Plot the draws.",
    )


def relabelling_doubt(target: Target, positions: NDArray, pairs: NDArray) -> PosterityWarning | None:
    """Each row of `pairs` is two coordinates that trade values in a copy of the mode where the chains were started."""
    if not len(pairs):
        return None
    names = listed(coordinate_labels(target, np.unique(pairs).tolist()), FEW)
    ordered = (positions[:, :, pairs[:, 0]] < positions[:, :, pairs[:, 1]]).mean(axis=(0, 1))
    if np.abs(ordered - 0.5).max() > 0.45:
        outcome = "All chains were kept in one order, which is the one that the figures describe."
    else:
        outcome = "The chains moved between the orders, so the figures for these mix the components."
    return PosterityWarning(
        "multimodal",
        f"Label switching: the model fits equally well with {names} in another order. {outcome} "
        "Quantities that do not depend on the labels are right. To fix the order, declare a variable as ordered.",
    )


def blocked_doubt(target: Target, share: float, position: NDArray) -> PosterityWarning:
    """`share` of the trajectories ran into zero density, one of them at `position`."""
    reason = target.explain(position)
    place = f"{reason.span}: " if reason.span else ""
    return PosterityWarning(
        "rejections",
        f"{min(share, 1):.0%} of trajectories ran into values that the model rejects ({place}{reason.message}). "
        "The results are right if those values should be ruled out; declaring bounds would then be faster.",
    )
