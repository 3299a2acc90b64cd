"""What is drawn, against the model's own predictions."""

import json
import subprocess
import sys
import warnings
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from brute import apply_changes, brute_force
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.text import Annotation, Text
from sklearn.linear_model import LogisticRegression
from stumps import logit, model_of, whole_numbers
from xgboost import XGBClassifier

from monocf import DataError, Explainer, Feature, MonocfWarning, SettingError, plots
from monocf.explainer.core import problem_of
from monocf.plots.style import ACCEPTED, REFUSED
from monocf.surface import MAX_CELLS, MAX_CORNERS, decision_surface

NUMBERS = ["income", "savings", "debt"]
FEATURES = {
    "income": Feature("up", step=5, label="income in $ and $\\oops{", unit="$"),
    "savings": Feature("up", step=5, max_move=60, label="_savings"),
    "debt": Feature("down", step=10),
}
ROW = pd.DataFrame({"income": [21.0], "savings": [17.0], "debt": [48.0], "town": pd.Categorical(["b"], list("abc"))})


@pytest.fixture(scope="module")
def cases():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(0, 100, (400, 3)).round(1), columns=NUMBERS)
    return table.assign(town=pd.Categorical(random.choice(list("abc"), 400)))


def outcomes(cases):
    noise = np.random.default_rng(1).normal(0, 15, len(cases))
    return (cases.income + cases.savings - 0.6 * cases.debt + 15 * (cases.town == "c") + noise > 70) * 1


def build(model, cases, features=FEATURES, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MonocfWarning)
        return Explainer(model, cases, features, **options)


def trees(cases, depth=3, **options):
    return XGBClassifier(n_estimators=25, max_depth=depth, enable_categorical=True, **options).fit(
        cases, outcomes(cases)
    )


@pytest.fixture(scope="module")
def explainer(cases):
    return build(trees(cases, monotone_constraints=(1, 1, -1, 0)), cases)


@pytest.fixture(scope="module")
def unconstrained(cases):
    return build(trees(cases, 6, learning_rate=1, min_child_weight=0), cases)


def axes(columns=1, size=(7, 5), **options):
    figure = Figure(figsize=size, layout="constrained")
    FigureCanvasAgg(figure)
    return figure.subplots(1, columns, subplot_kw=options)


def drawn(ax, name):
    return next((artist for artist in ax.get_children() if artist.get_gid() == name), None)


def at(names, places, row=ROW):
    return apply_changes(row, [dict(zip(names, place, strict=True)) for place in places])


def corners_by_brute_force(explainer, cases, names):
    answers = brute_force(explainer.model, cases, ROW, {name: FEATURES[name] for name in names}, k=None, distinct=False)
    return [[changes.get(name, ROW[name][0]) for name in names] for changes, _ in answers]


@pytest.mark.parametrize("names", [NUMBERS[:2], NUMBERS[:0:-1]])
def test_every_point_of_a_cell_has_its_probability(unconstrained, names):
    surface = decision_surface(problem_of(unconstrained), ROW, names)
    assert all(axis.exact for axis in surface.axes)
    cells = np.indices(surface.accepted.shape).reshape(2, -1)
    for end in (lambda edges: edges[:-1], lambda edges: np.nextafter(edges[1:], -np.inf)):
        frame = at(names, np.column_stack([end(axis.edges)[i] for axis, i in zip(surface.axes, cells, strict=True)]))
        assert np.array_equal(unconstrained.model.predict_proba(frame)[:, 1], surface.probability.ravel())
        assert np.array_equal(unconstrained.model.predict(frame), surface.accepted.ravel())


def test_limits_categories_and_features_that_may_not_change(explainer):
    limits = {"income": Feature("up", max_move=31), "town": Feature("any", values=["c"])}
    surface = decision_surface(problem_of(explainer), ROW, ["income", "town"], limits)
    income, town = surface.axes
    assert (income.row, income.allowed) == (21, (21, 50))
    assert (town.levels, town.row, town.reachable) == (("a", "b", "c"), 1, (False, True, True))
    cell = np.searchsorted(income.edges, 21, "right") - 1
    expected = explainer.model.predict_proba(at(["town"], ["a", "b", "c"]))[:, 1]
    assert np.array_equal(surface.probability[cell], expected)
    frozen = decision_surface(problem_of(explainer), ROW, ["debt", "town"], {"debt": "never"})
    assert (frozen.corners, frozen.axes[0].allowed, frozen.explanation.status) == ((), (48, 48), "not_found")


def test_on_a_scale_of_whole_numbers_no_row_stands_on_the_line():
    explainer = Explainer(model_of(["a", "b"], ("a", 3, -2, 2)), whole_numbers("a", "b") // 20, {"a": "up"})
    for value in (2, 3):
        surface = decision_surface(problem_of(explainer), {"a": value, "b": 1}, ["a", "b"])
        assert [(start[0], end[0]) for start, end in surface.staircase] == [(2.5, 2.5)]


def test_derived_columns_follow_and_rules_show(cases):
    table = cases[NUMBERS].assign(ratio=cases.debt / (cases.income + 10))
    model = LogisticRegression().fit(table, outcomes(cases))
    derived, row = {"ratio": "debt / (income + 10)"}, ROW[NUMBERS].assign(ratio=48 / 31)
    features = {"income": Feature("up", step=0.1), "savings": Feature("up", step=0.1)}
    explainer = build(model, table, features, derived=derived, rules=["savings <= income + 20"])
    surface = decision_surface(problem_of(explainer), row, NUMBERS[:2])
    assert max(surface.accepted.shape) <= MAX_CELLS[2]
    assert (len(surface.corners), surface.more_corners, surface.axes[0].exact) == (MAX_CORNERS, True, False)

    def shown(axis):
        low, high = axis.edges[:-1], axis.edges[1:]
        return np.where((low <= axis.row) & (axis.row < high), axis.row, (low + high) / 2)

    x, y = np.meshgrid(*map(shown, surface.axes), indexing="ij")
    frame = pd.DataFrame({"income": x.ravel(), "savings": y.ravel(), "debt": 48.0, "ratio": 48 / (x.ravel() + 10)})
    assert surface.probability.ravel() == pytest.approx(model.predict_proba(frame)[:, 1])
    clear = np.abs(y - x - 20) > 1e-9
    assert np.array_equal(surface.valid[clear], (surface.accepted & (y <= x + 20))[clear])
    with pytest.raises(SettingError, match="follows from other columns"):
        decision_surface(problem_of(explainer), row, ["income", "ratio"])


def test_a_surface_is_plain_json_and_needs_no_matplotlib(explainer):
    plain = decision_surface(problem_of(explainer), ROW, ["income", "savings", "town"]).to_dict()
    assert json.loads(json.dumps(plain, allow_nan=False)) == plain
    assert np.shape(plain["accepted"]) == tuple(len(axis["edges"]) - 1 for axis in plain["axes"])
    code = "import sys, monocf.surface; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("row", "names", "error", "text"),
    [
        (ROW.assign(debt=np.nan), ["income", "debt"], DataError, "debt is missing in this row"),
        (ROW.assign(town="z"), ["income", "debt"], DataError, "not a known category"),
        (ROW, ["incme", "debt"], SettingError, "Did you mean 'income'"),
        (ROW, ["debt", "debt"], SettingError, "different features"),
        (ROW, NUMBERS, SettingError, "list of 2 names"),
    ],
)
def test_mistakes_are_named(explainer, row, names, error, text):
    with pytest.raises(error, match=text):
        plots.surface(explainer, row, names, axes())


def test_the_surface_shows_the_model_and_its_corners(explainer, cases):
    before, ax, names = dict(mpl.rcParams), axes(), NUMBERS[:2]
    assert plots.surface(explainer, ROW, names, ax) is ax
    ax.figure.canvas.draw()
    assert dict(mpl.rcParams) == before
    assert drawn(ax, "row").get_xydata().tolist() == [[21, 17]]
    expected = corners_by_brute_force(explainer, cases, names)
    assert len(expected) > 2
    assert drawn(ax, "corners").get_xydata().tolist() == expected
    assert ax.viewLim.count_contains(np.array([*expected, [21, 17]])) == len(expected) + 1

    mesh = drawn(ax, "cells")
    grid = np.asarray(mesh.get_coordinates())
    verdicts = explainer.model.predict(at(names, ((grid[:-1, :-1] + grid[1:, 1:]) / 2).reshape(-1, 2)))
    assert np.allclose(mesh.get_facecolor(), np.array([to_rgba(REFUSED), to_rgba(ACCEPTED)])[verdicts])

    segments = np.array(drawn(ax, "staircase").get_segments())
    middles, across = segments.mean(axis=1), 1e-4 * (segments[:, 0] == segments[:, 1])
    assert explainer.model.predict(at(names, middles + across)).all()
    assert not explainer.model.predict(at(names, middles - across)).any()
    ends, counts = np.unique(segments.reshape(-1, 2), axis=0, return_counts=True)
    assert ((counts == 2) | np.isin(ends, grid[[0, -1], [0, -1]]).any(axis=1)).all()  # no gaps


@pytest.mark.parametrize("size", [(7, 5), (4.5, 4)])
def test_labels_stay_inside_and_apart(explainer, size):
    ax = plots.surface(explainer, ROW, NUMBERS[:2], axes())
    ax.figure.set_size_inches(size)
    ax.figure.canvas.draw()
    notes = [note for note in ax.texts if isinstance(note, Annotation)]
    boxes, corners = [Text.get_window_extent(note) for note in notes], drawn(ax, "corners").get_xydata()
    assert len(notes) > 2
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    for note, box in zip(notes, boxes, strict=True):
        x, y = corners[int(note.get_text()[1:].split()[0]) - 1]
        assert (note.xy, note.get_text().split("  ")[1]) == ((x, y), f"${x:g}; {y:g}")
        assert ax.bbox.count_contains(box.corners()) == 4
        assert not box.count_contains(ax.transData.transform(corners))
    assert ax.get_xlabel() == "income in $ and $\\oops{ ($)"


def test_default_features_are_the_best_answers(explainer):
    row = ROW.assign(income=99.0, savings=0.0, debt=99.0)
    best = explainer.explain_one(row, max_changes=2).counterfactuals[0]
    ax = plots.surface(explainer, row, ax=axes())
    assert "income" not in best.changes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("_savings", "debt")


def test_the_solid_holds_what_the_model_accepts(explainer, cases, monkeypatch):
    faces, original = [], plots.solid.Poly3DCollection
    monkeypatch.setattr(plots.solid, "Poly3DCollection", lambda x, **rest: faces.extend(x) or original(x, **rest))
    ax = plots.surface_3d(explainer, ROW, NUMBERS, axes(projection="3d"))
    ax.figure.canvas.draw()
    assert np.transpose(drawn(ax, "corners").get_data_3d()).tolist() == corners_by_brute_force(
        explainer, cases, NUMBERS
    )
    middles, outward = np.mean(faces, axis=1), (np.ptp(faces, axis=1) == 0) * [1e-4, 1e-4, -1e-4]
    on_wall = ((middles == ROW[NUMBERS].to_numpy()) & (outward != 0)).any(axis=1)
    assert explainer.model.predict(at(NUMBERS, middles + outward)).all()
    assert not explainer.model.predict(at(NUMBERS, (middles - outward)[~on_wall])).any()
    with pytest.raises(SettingError, match="Expected 3D axes"):
        plots.surface_3d(explainer, ROW, NUMBERS, axes())


def test_compare_marks_where_better_is_refused(explainer, unconstrained):
    left, right = plots.compare(explainer, unconstrained, ROW, NUMBERS[:2], axes(2, (12, 5)))
    assert (left.get_xlim(), left.get_ylim()) == (right.get_xlim(), right.get_ylim())
    assert drawn(left, "setbacks") is None
    segments = np.array(drawn(right, "setbacks").get_segments())
    middles, across = segments.mean(axis=1), 1e-4 * (segments[:, 0] == segments[:, 1])
    assert unconstrained.model.predict(at(NUMBERS[:2], middles - across)).all()
    assert not unconstrained.model.predict(at(NUMBERS[:2], middles + across)).any()


def test_compare_takes_the_directions_from_the_constrained_side(explainer, unconstrained, cases):
    free = Explainer(unconstrained.model, cases, dict.fromkeys(NUMBERS, "any"))
    _, right = plots.compare(explainer, free, ROW, NUMBERS[:2], axes(2, (12, 5)))
    assert drawn(right, "setbacks") is not None


def test_bars_add_up_to_each_answers_cost(explainer, cases):
    ax = plots.alternatives(explainer, ROW, axes(), k=4, distinct=False)
    ax.figure.canvas.draw()
    expected = brute_force(explainer.model, cases, ROW, FEATURES, k=4, distinct=False)
    assert len(expected) == 4
    for place, (changes, cost) in enumerate(expected):
        bars = {bar.get_gid(): bar for bar in ax.patches if bar.get_y() == place}
        shares = {name: abs(new - ROW[name][0]) / np.ptp(cases[name]) for name, new in changes.items()}
        assert {name: bar.get_width() for name, bar in bars.items()} == pytest.approx(shares)
        assert max(bar.get_x() + bar.get_width() for bar in bars.values()) == pytest.approx(cost)
    assert "_savings" in [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("row", "features", "words"),
    [
        (ROW.assign(income=95.0, savings=95.0), FEATURES, "Nothing needs to change"),
        (ROW, {"income": Feature("up", max_move=2)}, "No allowed change"),
    ],
)
def test_rows_without_answers_say_why(explainer, cases, row, features, words):
    explainer = build(explainer.model, cases, features)
    for plot, options in ((plots.surface, {}), (plots.surface_3d, {"projection": "3d"}), (plots.alternatives, {})):
        ax = plot(explainer, row, ax=axes(**options))
        ax.figure.canvas.draw()
        assert drawn(ax, "corners") is None
        assert words in " ".join([ax.get_title("left"), *(text.get_text() for text in ax.texts)]).replace("\n", " ")


def test_a_threshold_that_moves_is_given_for_the_row_and_for_each_answer_that_moves_it():
    model, features = (
        model_of(["a", "term"], ("a", 50, logit(0.698), 3)),
        {"a": "up", "term": Feature("any", values=[36, 60])},
    )
    explainer = Explainer(model, whole_numbers("a", "term"), features, cutoff="0.7 if term == 60 else 0.6")
    row = {"a": 10, "term": 60}
    assert plots.surface(explainer, row).get_title("left").startswith("Refused: P(1) = 0.698, cutoff 0.7.")
    outcomes = {text.get_text().partition(";  ")[2] for text in plots.alternatives(explainer, row).texts}
    assert outcomes == {"", "P(1) = 0.95", "P(1) = 0.70, cutoff 0.6"}
