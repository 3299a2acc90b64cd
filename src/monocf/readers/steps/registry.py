"""Which file knows which library's steps: the one in this package that is named after the library's own package.

The file has `RULES`: for the name of each class, a function from a fitted step and the `Lineage` before it to the one
after it. A rule need not say what the step computes, since the step itself is run to find that. It says which column
each output comes from, and at which values an output may turn from rising to falling or back. For a class
`snapkit.Snap` whose every output is a monotone function of the column in its place, all of `snapkit.py` is

    RULES = {"Snap": lambda step, lineage: lineage.then(step.transform)}

A step that looks up any value for each bin is not monotone, and must declare its bins' edges as breaks:

    lineage.breaking({at: around(edges) for at, edges in enumerate(step.edges_)}).then(step.transform)

A break that is left out gives false proofs, and trial rows seldom show it, so state only what the library's source
guarantees. A step that gives blanks a value says so with `lineage.imputing`, unless "Imputer" is in its class's name.
For a library that picks columns by name, use `named.by_name`.

The file may also have `DROPS`: for the name of a class, a function from a step to the positions that it never looks at.
"""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from monocf.readers.steps.lineage import Lineage

_FILES = {module.name for module in iter_modules([str(Path(__file__).parent)])}


def through(step: Any, lineage: Lineage) -> Lineage:
    """The lineage after a fitted step. Its class must be the library's own, since a subclass may do anything."""
    if lineage.fault or is_skipped(step):
        return lineage
    if "Imputer" in type(step).__name__:  # of any library, whether or not its columns can be followed
        names, own = getattr(step, "feature_names_in_", None), getattr(step, "variables_", None)
        some = None if names is None or own is None else [at for at, name in enumerate(names) if name in own]
        lineage = lineage.imputing(range(len(lineage.sources)) if some is None else some)
    if (rule := rule_for(step)) is None:
        return lineage.lost(f"its step {type(step).__name__} mixes columns, or is not one that monocf knows")
    after: Lineage = rule(step, lineage)
    return after


def through_all(steps: Iterable[Any], lineage: Lineage) -> Lineage:
    for step in steps:
        lineage = through(step, lineage)
    return lineage


def rule_for(step: Any) -> Any:
    rule = _look_up("RULES", step)
    return None if rule is None or "transform" in vars(step) else rule


def dropped_by(step: Any) -> set[int]:
    """The columns that a step never looks at."""
    rule = _look_up("DROPS", step)
    return set(rule(step)) if rule else set()


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _look_up(table: str, step: Any) -> Any:
    if (library := type(step).__module__.partition(".")[0]) not in _FILES:
        return None
    return getattr(import_module(f"monocf.readers.steps.{library}"), table, {}).get(type(step).__name__)
