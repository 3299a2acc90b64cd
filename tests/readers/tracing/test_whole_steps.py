"""Steps as long and as untidy as real ones, against brute force before and after saving."""

import pytest
from readers.tracing.feature_code import FEATURES
from readers.tracing.test_pipelines import around, assert_read, assert_saved_alike, refused
from readers.tracing.whole_steps import NOT_READ, READ, applications

from monocf import Explainer, Feature

pytestmark = pytest.mark.filterwarnings("ignore")
WITH_A_CODE = FEATURES | {"trade": Feature("never", kind="category")}


@pytest.mark.parametrize("code", READ, ids=lambda code: code.__name__)
def test_it_is_read(code, tmp_path):
    model, cases = around(code, applications), applications()[0]
    assert_saved_alike(assert_read(model, cases, features=WITH_A_CODE, cutoff=0.5), refused(model, cases), tmp_path)


@pytest.mark.parametrize(("code", "cause"), NOT_READ.items(), ids=lambda x: getattr(x, "__name__", ""))
def test_it_is_named_with_its_line(code, cause, monkeypatch):
    monkeypatch.setattr("monocf.explainer.assembly.check_row_by_row", lambda model: None)
    reason = Explainer(around(code, applications), applications()[0], WITH_A_CODE)._problem.decision.why_inexact
    assert cause in reason
    assert "of whole_steps.py: `" in reason
