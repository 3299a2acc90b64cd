"""`monocf check`: does the model go the way that the spec declares?"""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monocf.cli.app import app
from monocf.cli.common import ExplainerFile, open_explainer, seconds_or_none
from monocf.cli.terminal import progress, safe, say

if TYPE_CHECKING:
    from monocf.explainer.core import Explainer
    from monocf.monotonicity import Monotonicity, Pair

_STYLES = {"holds": "green", "fails": "bold red", "unproved": "bold yellow"}


@app.command()
def check(
    file: ExplainerFile,
    time_limit: Annotated[str, typer.Option(metavar="SECONDS|none", help="The longest proof for one feature.")] = "10",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every pair of rows found.")] = False,
) -> None:
    """Prove which way each feature moves the model, or show two rows where it goes the other way.

    Exits 1 if a declared direction fails or cannot be proved. A feature declares one with `better`, or else with
    `change` set to up or down.
    """
    seconds = seconds_or_none(time_limit)
    explainer = open_explainer(file)
    with progress("Checking"):
        results = explainer.monotonicity(seconds)
    verdicts = {name: _verdict(result) for name, result in results.items()}
    passed = {*verdicts.values()} <= {"holds", None}
    if as_json:
        features = {name: _as_json(result, verdicts[name]) for name, result in results.items()}
        print(json.dumps({"passed": passed, "features": features, "notes": _notes(explainer, results)}, indent=2))
    else:
        _show(explainer, results, verdicts)
    raise typer.Exit(0 if passed else 1)


def _verdict(result: "Monotonicity") -> str | None:
    if result.declared is None:
        return None
    if result.direction in (result.declared, "constant"):
        return "holds"
    return "fails" if _against(result) else "unproved"


def _against(result: "Monotonicity") -> "Pair | None":
    return result.falls if result.declared == "increasing" else result.rises


def _as_json(result: "Monotonicity", verdict: str | None) -> dict[str, Any]:
    pairs = {"falls": result.falls, "rises": result.rises}
    fields = {"direction": result.direction, "declared": result.declared, "verdict": verdict, "witness": result.witness}
    return fields | {name: None if pair is None else pair._asdict() for name, pair in pairs.items()}


def _show(explainer: "Explainer", results: "dict[str, Monotonicity]", verdicts: dict[str, str | None]) -> None:
    from rich.cells import cell_len, set_cell_size

    outcome = f"P({safe(explainer.desired)})"
    lines = [("Feature", outcome, "Declared", "Verdict")]
    lines += [(safe(name), x.direction, x.declared or "", verdicts[name] or "") for name, x in results.items()]
    widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
    for at, line in enumerate(lines):
        say("  ".join(map(set_cell_size, line, widths)).rstrip(), _STYLES.get(line[-1]) if at else "bold")

    for name, result in results.items():
        if verdicts[name] == "fails" and (pair := _against(result)):
            say(f"\n{safe(name)} is declared {result.declared}, but {_in_words(name, pair, outcome)}")
            others = (f"{safe(key)} = {_cell(cell)}" for key, cell in pair.rows[0].items() if key != name)
            say(f"  with {', '.join(others)}" if len(pair.rows[0]) > 1 else "", "dim")
    for note in _notes(explainer, results):
        say(f"\n{safe(note)}")
    declared = [verdict for verdict in verdicts.values() if verdict]
    counts = ", ".join(f"{declared.count(verdict)} {verdict.removesuffix('s')}" for verdict in _STYLES)
    say(f"\nDeclared directions: {counts}." if declared else "\nNo direction is declared, so none can fail.", "bold")


def _in_words(name: str, pair: "Pair", outcome: str) -> str:
    first, second = pair.probabilities
    digits = next((digits for digits in range(3, 17) if f"{first:.{digits}g}" != f"{second:.{digits}g}"), 17)
    return (
        f"{outcome} {'falls' if second < first else 'rises'} from {first:.{digits}g} to {second:.{digits}g} "
        f"as it goes from {_cell(pair.rows[0][name])} to {_cell(pair.rows[1][name])}"
    )


def _cell(cell: Any) -> str:
    # Every digit, so that the row can be typed back in.
    return "missing" if cell is None else safe(repr(cell).removesuffix(".0") if isinstance(cell, float) else cell)


def _notes(explainer: "Explainer", results: "dict[str, Monotonicity]") -> list[str]:
    from monocf.explainer.core import problem_of
    from monocf.monotonicity import declared_direction

    decision, notes = problem_of(explainer).decision, []
    if decision.why_inexact is not None:
        notes.append(f"No direction can be proved of this model, because {decision.why_inexact}.")
    elif any(_verdict(result) == "unproved" for result in results.values()):
        notes.append("Unproved means that neither a proof nor a violation was found. A longer --time-limit may help.")
    if unread := [name for name, x in explainer.features.items() if name not in results and declared_direction(x)]:
        notes.append(f"Not checked, since they are not among the model's own inputs: {', '.join(unread)}.")
    if derived := [name for name in decision.schema.derived if name in results]:
        notes.append(f"Derived columns stay as they are while another feature moves: {', '.join(derived)}.")
    return notes
