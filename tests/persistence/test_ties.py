"""Stored trees give an exact tie to the class that the library gives it to, even if no trial row shows one."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import monocf
from monocf import Explainer, Feature, MonocfWarning
from monocf.persistence import saved

# Half of the rows with x = 1 have each class, which gives them a probability of exactly 0.5.
ROWS, LABELS = pd.DataFrame({"x": np.repeat([0, 1, 2], 40)}), np.repeat([0, 1], 60)
MODELS = {
    "xgboost": XGBClassifier(n_estimators=1),
    "lightgbm": LGBMClassifier(n_estimators=1, verbose=-1),
    "tree": DecisionTreeClassifier(),
    "gb": GradientBoostingClassifier(n_estimators=1),
    "hgb": HistGradientBoostingClassifier(max_iter=1),
    "threshold": FixedThresholdClassifier(DecisionTreeClassifier(), threshold=0.5),
    "threshold for 0": FixedThresholdClassifier(DecisionTreeClassifier(), threshold=0.5, pos_label=0),
}


@pytest.mark.parametrize("desired", [0, 1])
@pytest.mark.parametrize("name", MODELS)
def test_a_tie_that_no_trial_row_shows(name, desired, tmp_path, spoil_the_library_file, monkeypatch):
    model, path = MODELS[name].fit(ROWS, LABELS), tmp_path / "tie.mcf"
    tie = pd.DataFrame({"x": [1]})
    assert model.predict_proba(tie)[0, 1] == 0.5
    monkeypatch.setattr(saved, "probe_points", lambda *_: np.array([[0.0], [2.0]]))
    Explainer(model, ROWS, {"x": Feature("any", step=1)}, desired=desired).save(path)
    spoil_the_library_file(path)
    with pytest.warns(MonocfWarning, match="stored graph"):
        stored = monocf.load(path)
    explanation = stored.explain_one({"x": 2 - 2 * desired})
    nearest = 1 if model.predict(tie)[0] == desired else 2 * desired
    assert (explanation.proved, [x.changes for x in explanation.counterfactuals]) == (True, [{"x": nearest}])
