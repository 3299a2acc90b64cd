"""Random dtypes, frame libraries, pipelines and models, against brute force on the user's own frame.

Set MONOCF_RANDOM_ROWS for a longer run. Nothing here shares a conversion with monocf: every candidate is written into
the user's frame as Python values, and scored by the model's own predict.
"""

import itertools
import os
import warnings
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from monocf import Explainer, Feature

ROWS = int(os.environ.get("MONOCF_RANDOM_ROWS", "0"))
ROWS_A_TABLE = 500 if ROWS else 60
TABLES = ROWS // ROWS_A_TABLE or 30

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float32", "float64", "decimal"]
MODELS = {
    "xgboost": lambda: XGBClassifier(n_estimators=8, max_depth=3, enable_categorical=True),
    "lightgbm": lambda: LGBMClassifier(n_estimators=8, num_leaves=6, learning_rate=0.3, verbose=-1, n_jobs=1),
    "catboost": lambda: CatBoostClassifier(iterations=8, depth=3, verbose=0, allow_writing_files=False, thread_count=1),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=8, max_depth=3, learning_rate=0.3),
    "boosting": lambda: GradientBoostingClassifier(n_estimators=8, learning_rate=0.3, random_state=0),
    "forest": lambda: RandomForestClassifier(5, max_depth=4, random_state=0),
}
STEPS = {
    "standard": lambda: [preprocessing.StandardScaler()],
    "min-max": lambda: [preprocessing.MinMaxScaler()],
    "imputed": lambda: [SimpleImputer(strategy="median"), preprocessing.RobustScaler()],
    "logarithm": lambda: [preprocessing.FunctionTransformer(np.log1p), preprocessing.StandardScaler()],
    "quantiles": lambda: [preprocessing.QuantileTransformer(n_quantiles=20)],
}


def arrow_array(cells, dtype):
    """The cells in a dtype, or in int64 or float64 if that cannot hold them."""
    numbers = [cell for cell in cells if cell is not None]
    if dtype == "category":
        return pa.array(cells)
    if dtype == "decimal":
        return pa.array([None if cell is None else Decimal(str(cell)) for cell in cells], pa.decimal128(9, 2))
    if not holds(dtype, numbers):
        dtype = "int64" if holds("int64", numbers) else "float64"
    return pa.array(np.array([cell or 0 for cell in cells]).astype(dtype), mask=np.array([x is None for x in cells]))


def holds(dtype, numbers):
    return dtype not in INTEGERS or all(x % 1 == 0 and 0 <= x <= np.iinfo(dtype).max for x in set(numbers))


def frame_of(columns, dtypes, library):
    """`dtypes` gives each column's type, and how pandas stores it."""
    arrays = {name: arrow_array(cells, dtypes[name][0]) for name, cells in columns.items()}
    if library in ("polars", "pyarrow"):
        return pl.DataFrame(arrays) if library == "polars" else pa.table(arrays)
    frame = pd.DataFrame({name: in_pandas(array, *dtypes[name]) for name, array in arrays.items()})
    return frame.to_numpy() if library == "numpy" else frame


def in_pandas(array, dtype, storage):
    if dtype == "category":
        return pd.Categorical(array.to_pylist(), ["west", "east", "north"])
    if storage == "arrow":
        return pd.arrays.ArrowExtensionArray(array)
    if storage == "nullable" and dtype not in ("decimal", "float16"):
        name = np.dtype(array.type.to_pandas_dtype()).name
        return array.to_pandas().astype("boolean" if name == "bool" else name.capitalize().replace("Ui", "UI"))
    return array.to_pandas()


def draw_dtypes(random, names, library):
    """Half of the tables are downcast throughout, which is when scikit-learn computes in float32."""
    small = random.random() < 0.5
    integers = ["int8", "int16", "uint8", "uint16", "float32"] if small else INTEGERS + FLOATS
    choices = {"score": integers, "late": integers, "util": FLOATS[:3] if small else FLOATS}
    choices |= {"owner": ["bool"], "region": ["category"]}
    if library == "numpy":
        return dict.fromkeys(names, (str(random.choice(FLOATS[:4])), "numpy"))
    storages = ["numpy"] * (12 if small else 1) + ["nullable", "arrow"]
    return {name: (str(random.choice(choices[name])), str(random.choice(storages))) for name in names}


def draw_model(random, names, library):
    kind = str(random.choice([*MODELS, "xgboost", "xgboost"]))
    model, steps = MODELS[kind](), str(random.choice([*STEPS, "standard", "none", "none"]))
    if steps == "none":
        return (
            model.set_params(cat_features=["region"], one_hot_max_size=4)
            if (kind == "catboost" and "region" in names)
            else model
        )
    if "region" not in names and random.random() < 0.7:
        return make_pipeline(*STEPS[steps](), model)
    parts = [("first", make_pipeline(*STEPS[steps]()), [0, 2]), ("second", preprocessing.StandardScaler(), [1])]
    if "region" in names:
        parts.append(("text", preprocessing.OneHotEncoder(sparse_output=False), [names.index("region")]))
    return make_pipeline(ColumnTransformer(parts, remainder="passthrough"), model)


def draw(seed):
    """A model that its user can call on their rows, those rows, and every value that each feature may take."""
    random = np.random.default_rng(seed)
    while True:
        count, library = max(ROWS_A_TABLE, 300), str(random.choice(["pandas"] * 4 + ["polars", "pyarrow", "numpy"]))
        columns = {
            "score": random.integers(108, 128, count),
            "late": random.integers(0, 5, count),
            "util": random.integers(0, 11, count) / 10,
            "owner": random.random(count) < 0.4,
            "region": random.choice(["west", "east", "north"], count),
        }
        merit = (columns["score"] - 120) / 6 - columns["late"] / 2 - 3 * columns["util"] + columns["owner"] + 2
        outcomes = (merit + (columns["region"] == "east") + random.normal(0, 0.7, count) > 0).astype(int)
        names = ["score", "late", "util"] + [
            x for x in ("owner", "region") if library != "numpy" and random.random() < 0.4
        ]
        columns = {name: columns[name].tolist() for name in names}
        if random.random() < 0.25:
            columns["util"] = [None if random.random() < 0.1 else cell for cell in columns["util"]]
        dtypes = draw_dtypes(random, names, library)
        cases, model = frame_of(columns, dtypes, library), draw_model(random, names, library)
        trained = library, dtypes
        if random.random() < 0.3:
            dtypes = draw_dtypes(random, names, library)
        if library in ("pandas", "polars") and "region" not in names and random.random() < 0.15:
            library = "polars" if library == "pandas" else "pandas"
        rows = {name: cells[:ROWS_A_TABLE] for name, cells in columns.items()}
        if library != "pandas" and "region" in names and not hasattr(model, "steps"):
            continue  # the tree libraries take categories from pandas only
        if isinstance(model, LGBMClassifier) and any(
            given in ("polars", "pyarrow") and {"float16", "decimal"} & {dtype for dtype, _ in types.values()}
            for given, types in (trained, (library, dtypes))
        ):
            continue  # LightGBM aborts the process on these Arrow types
        try:
            with warnings.catch_warnings(action="ignore"):
                model.fit(cases, outcomes).predict_proba(frame_of(rows, dtypes, library))
        except Exception:  # each library refuses some dtypes, and its users then choose others
            continue
        # 130 does not fit int8, and 0.5 fits no integer.
        top, step = int(random.choice([127, 127, 130])), float(random.choice([1, 1, 1, 0.5]))
        features = {"score": Feature("up", min=108, max=top, step=1), "late": Feature("any", min=0, max=4, step=step)}
        features["util"] = Feature("down", min=0, max=1, step=0.1, max_move=0.3)
        features |= {name: Feature("any", weight=0.35) for name in names[3:]}
        grids = {
            "score": range(108, top + 1),
            "late": np.arange(0, 4.1, step).tolist(),
            "util": [x / 10 for x in range(11)],
        }
        grids |= {"owner": [False, True], "region": ["west", "east", "north"]}
        return model, cases, rows, dtypes, library, features, grids, [None, 0.6][int(random.integers(2))]


def moves_of(name, cell, grid, cells):
    """Each allowed new value and its cost."""
    if name in ("owner", "region"):
        return [(new, 0.35) for new in grid if new != cell]
    if cell is None:
        return []
    allowed = {
        "score": lambda x: x > cell,
        "late": lambda x: x != cell,
        "util": lambda x: 0 < round(cell - x, 9) <= 0.3,
    }
    return [(new, abs(new - cell) / cells[name]) for new in grid if allowed[name](new)]


def accepted(model, candidates, dtypes, library, cutoff):
    """Each candidate is scored in the dtypes that it would have if it were the only change to the frame."""
    groups, verdicts = {}, np.zeros(len(candidates), dtype=bool)
    fits = {(name, x): holds(dtypes[name][0], [x]) for name in ("score", "late") for x in {c[name] for c in candidates}}
    for at, candidate in enumerate(candidates):
        groups.setdefault((fits["score", candidate["score"]], fits["late", candidate["late"]]), []).append(at)
    for group in groups.values():
        frame = frame_of({name: [candidates[at][name] for at in group] for name in dtypes}, dtypes, library)
        with warnings.catch_warnings(action="ignore"):
            verdicts[group] = (
                model.predict(frame).ravel() == 1
                if cutoff is None
                else model.predict_proba(frame)[:, 1].astype(float) >= cutoff
            )
    return verdicts


@pytest.fixture(scope="module")
def tally():
    counts = Counter()
    yield counts
    print(f"\n{dict(counts)}")
    assert not counts or counts["found"]


@pytest.mark.filterwarnings("ignore:The model accepts", "ignore:X does not have valid feature names")
@pytest.mark.parametrize("seed", range(TABLES))
def test_verdicts_and_cheapest_answers_are_those_of_brute_force(seed, tally):
    model, cases, columns, dtypes, library, features, grids, cutoff = draw(seed)
    names = {"columns": list(columns)} if isinstance(cases, np.ndarray) else {}
    explainer = Explainer(model, cases, features, cutoff=cutoff, **names)
    explanations = list(explainer.explain(frame_of(columns, dtypes, library), k=3, max_changes=2, time_limit=None))

    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    already = accepted(model, rows, dtypes, library, cutoff)
    candidates, owners, costs = [], [], []
    for at in np.flatnonzero(~already):
        moves = {
            name: moves_of(name, cell, grids[name], {"score": 19, "late": 4, "util": 1})
            for name, cell in rows[at].items()
        }
        for chosen in (*itertools.combinations(moves, 1), *itertools.combinations(moves, 2)):
            for picks in itertools.product(*(moves[name] for name in chosen)):
                candidates.append(rows[at] | {name: new for name, (new, _) in zip(chosen, picks, strict=True)})
                owners.append(at)
                costs.append(sum(cost for _, cost in picks))
    cheapest = np.full(len(rows), np.inf)
    valid = accepted(model, candidates, dtypes, library, cutoff)
    np.minimum.at(cheapest, np.array(owners, dtype=int)[valid], np.array(costs)[valid])

    about = f"{library} {dtypes} {model}"
    expected = np.where(already, "already", np.where(np.isinf(cheapest), "impossible", "found")).tolist()
    assert [(x.status, x.proved) for x in explanations] == [(status, True) for status in expected], about
    found = [x.counterfactuals[0].cost if x.counterfactuals else np.inf for x in explanations]
    assert found == pytest.approx(cheapest.tolist(), rel=1e-9), about
    answers = [row | x.changes for row, item in zip(rows, explanations, strict=True) for x in item.counterfactuals]
    assert accepted(model, answers, dtypes, library, cutoff).all(), about
    tally.update([*expected, f"{library} tables"])
    tally.update(answers=len(answers), candidates=len(candidates))
