"""Save the version-sensitive models under one set of library versions, and load it under another.

python tests/persistence/cross_version.py write DIR
python tests/persistence/cross_version.py read DIR
"""

import json
import sys
import warnings
from pathlib import Path

import pytest

import monocf
from monocf.explainer.core import problem_of
from monocf.persistence.archive import model_hash


def answers(explainer, rows):
    """Everything that must survive, as plain values."""
    explanations = explainer.explain(rows, k=3, threads=1, time_limit=None)
    return {
        "rows": rows,
        "hash": model_hash(problem_of(explainer)),
        "answers": [[x.status, x.proved, [found.changes for found in x.counterfactuals]] for x in explanations],
        "numbers": [n for x in explanations for found in x.counterfactuals for n in (found.cost, found.probability)],
    }


def records(frame, count=20):
    return frame.head(count).astype(object).where(frame.notna(), None).to_dict("records")


def assert_same(explainer, expected):
    found = answers(explainer, expected["rows"])
    assert found["hash"] == expected["hash"]
    assert found["answers"] == expected["answers"]
    assert found["numbers"] == pytest.approx(expected["numbers"], abs=2e-6)


def load_noting(path):
    """The explainer, and the warning if it runs on stored graph."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        explainer = monocf.load(path)
    return explainer, next((str(x.message) for x in caught if x.category is monocf.MonocfWarning), None)


def write(folder):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from versions import MODELS
    from zoo import ZOO, build, features_of, table

    def keep(name, explainer, cases):
        with warnings.catch_warnings(action="error", category=monocf.MonocfWarning):
            explainer.save(folder / f"{name}.mcf")
        (folder / f"{name}.json").write_text(json.dumps(answers(explainer, records(cases))))

    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    names = [name for name in MODELS if name in ZOO]  # the classifiers
    for name in names:
        model, cases, features, labels = build(name)
        keep(name, monocf.Explainer(model, cases, features, desired=labels[1]), cases)
    cases, outcomes = table(town="str")
    keep("fit", monocf.fit(cases.assign(y=outcomes), "y", 1, features_of(cases), folds=0, companions=1), cases)
    print(f"Saved {len(names) + 1} explainers in {folder}")


def read(folder):
    paths, stored = sorted(folder.glob("*.mcf")), 0
    assert paths, f"{folder} holds no .mcf file"
    for path in paths:
        print(path.stem, end=": ", flush=True)
        explainer, warning = load_noting(path)
        assert_same(explainer, json.loads(path.with_suffix(".json").read_text()))
        stored += warning is not None
        print("same answers" + (f" from its stored graph ({warning.partition(' Going on')[0]})" if warning else ""))
    print(f"All {len(paths)} give the same answers, {stored} of them from their stored graph")


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("write", "read"):
        sys.exit(__doc__)
    {"write": write, "read": read}[sys.argv[1]](Path(sys.argv[2]))
