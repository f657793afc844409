"""Warnings about the shape of a posterior: infinite mass, separate modes, and regions of zero density."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.errors import PosterityWarning
from posterity.inference.doubts import listed
from posterity.inference.draws import element_labels
from posterity.runtime.workspace import Status

# With no end to its mass, a coordinate drifts further out than this, in mean or in sd.
SUSPECT_SIZE = 10.0
MOST_SUSPECTS = 6
# A log scale overflows a little beyond 700, or 350 if it is squared, and a chain can go no further.
OVERFLOW_START, OVERFLOW_END = 200.0, 750.0

LEAST_MODE_SHARE = 0.005
WELL_MIXED_CROSSINGS = 100


def coordinate_labels(target: Target, chosen: list[int]) -> list[str]:
    """The elements that these coordinates stand for or, where a transform mixes them, their variables."""
    outputs = {output.name: output for output in target.outputs}
    places = [(each.name, each.offset, each.size) for each in getattr(target, "coordinates", ()) if not each.held]
    if not places:
        every = [label for output in target.outputs for label in element_labels(output)]
        return [every[coordinate] for coordinate in chosen]
    labels = []
    for coordinate in chosen:
        name, offset, size = next(place for place in places if 0 <= coordinate - place[1] < place[2])
        whole = name in outputs and len(outputs[name].shape) < 2 and math.prod(outputs[name].shape) == size
        labels.append(element_labels(outputs[name])[coordinate - offset] if whole else name)
    return list(dict.fromkeys(labels))


def improper_doubt(target: Target, positions: NDArray) -> PosterityWarning | None:
    """Follows the density far beyond the draws, in the directions in which they have strayed."""
    points = positions.reshape(-1, positions.shape[2])
    free = points[:: 1 + len(points) // 1000, : target.dimension]
    sizes = np.abs(free).max(axis=0)
    if not (suspects := [int(k) for k in np.argsort(-sizes)[:MOST_SUSPECTS] if sizes[k] > SUSPECT_SIZE]):
        return None
    entry, gradient, results = target.gradient_entry(), np.empty(target.dimension), np.empty(1)

    def density_along(point: NDArray, move: NDArray) -> float:
        moved = point.copy()
        moved[: target.dimension] += move
        return float(results[0]) if entry(moved, gradient, results) == Status.OK else -np.inf

    def endless(point: NDArray, move: NDArray) -> bool:
        """Mass is infinite where the density falls no faster than 1 / distance."""
        start, near, far = (density_along(point, times * move) for times in (0, 10, 1000))
        return near > start - 10 and far > near - math.log(100) - 0.01

    found = []
    for k in suspects:
        point, axis = points[np.argmax(np.abs(points[:, k]))], np.zeros(target.dimension)
        axis[k] = point[k]
        overflows = OVERFLOW_START < abs(point[k]) < OVERFLOW_END and target.bounded[k]
        level = overflows and density_along(point, -0.3 * axis) >= density_along(point, -0.7 * axis) - 0.01
        if level or endless(point, axis):
            found.append(k)
    if not found and len(suspects) > 1:
        found = _endless_ridge(free, points[-1], endless)
    if not found:
        return None
    names = listed(coordinate_labels(target, sorted(found)))
    return PosterityWarning(
        "improper",
        f"The posterior is improper: its density does not fall away however far out it is followed in {names}, "
        f"so these figures mean nothing. Give {names} a proper prior, such as a wide normal.",
    )


def _endless_ridge(free: NDArray, point: NDArray, endless: Callable[[NDArray, NDArray], bool]) -> list[int]:
    """The coordinates that drift together without end, along the line of the draws' greatest spread."""
    centred = free - free.mean(axis=0)
    centred /= np.abs(centred).max()
    line = centred[np.argmax(np.square(centred).sum(axis=1))]
    for _ in range(5):
        line = centred.T @ (centred @ line)
        line /= np.abs(line).max()
    move = line * np.ptp(free[:, np.argmax(np.abs(line))])
    if endless(point, 0.1 * move) or endless(point, -0.1 * move):
        return np.flatnonzero(np.abs(line) > 0.01).tolist()
    return []


def modes_doubt(target: Target, positions: NDArray, modes: NDArray) -> PosterityWarning | None:
    """`modes` are laid out as `native.jumps` says. They count as separate if few draws lie between them."""
    if len(modes) < 2:
        return None
    centres, inverses = modes[:, 0], modes[:, 2 + target.dimension :]
    distances = [
        np.square((positions - c) @ inverse.T).sum(axis=2) for c, inverse in zip(centres, inverses, strict=True)
    ]
    nearest = np.argmin(distances, axis=0)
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
    names = listed(coordinate_labels(target, np.flatnonzero(separation > 0.5 * separation.max()).tolist()))
    entries = min(int(((nearest[:, 1:] == mode) & (nearest[:, :-1] != mode)).sum()) for mode in apart)
    found = f"The posterior has {len(apart)} separate modes, which differ in {names}"
    if entries < WELL_MIXED_CROSSINGS:
        advice = "The chains seldom crossed between them, so their weights, and these figures, cannot be trusted."
        return PosterityWarning("multimodal", f"{found}. {advice} Use priors or bounds to fit one mode at a time.")
    return PosterityWarning(
        "multimodal",
        f"{found} and hold {listed([f'{shares[mode]:.0%}' for mode in apart])} of the draws. The chains jumped between "
        "them, so each has its right weight, but a mean or an interval describes them poorly. Plot the draws.",
    )


def relabelling_doubt(target: Target, coordinates: list[int]) -> PosterityWarning | None:
    if not coordinates:
        return None
    return PosterityWarning(
        "multimodal",
        f"Label switching: the model fits equally well with {listed(coordinate_labels(target, coordinates))} in "
        "another order. All chains were started in one order, and the figures describe that one unless R-hat says "
        "that they left it. To choose the order, declare one of these variables as ordered.",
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
