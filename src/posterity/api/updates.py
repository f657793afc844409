"""Says which update each unknown got, and whose starting values were not needed."""

from posterity.api.fit import Fit
from posterity.compiler.passes.marginalise import summed_names
from posterity.compiler.target import Target
from posterity.wording import listed


def note_updates(fit: Fit, target: Target) -> None:
    """Adds `details["updates"]` and a note, unless NUTS took every unknown."""
    _note_unused_starts(fit, target)
    held = getattr(target, "updates", {})
    summed = summed_names(target.program) if hasattr(target, "program") else set()
    if not held and not summed:
        return
    smooth = {each.name for each in target.coordinates if each.size and not each.held}
    updates = {}
    for name in fit.parameters:
        kinds = ["NUTS"] * (name in smooth) + ["summed out"] * (name in summed) + [held.get(name)]
        updates[name] = ", ".join(filter(None, kinds)) or "drawn afterwards"
    groups: dict[str, list[str]] = {}
    for name, update in updates.items():
        groups.setdefault(update, []).append(name)
    fit.details["updates"] = updates
    fit.notes.append("Updates: " + "; ".join(f"{listed(names)} ({update})" for update, names in groups.items()) + ".")


def _note_unused_starts(fit: Fit, target: Target) -> None:
    given = {name for values in (fit.settings.inits if fit.settings else ()) for name in values}
    if unused := (given & {output.name for output in target.outputs}) - {each.name for each in target.coordinates}:
        fit.notes.append(
            f"The starting values of {listed(sorted(unused))} were not used: the sampler moves other unknowns, and "
            "these are then worked out or drawn from them."
        )
