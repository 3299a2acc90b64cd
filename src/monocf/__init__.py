"""Exact counterfactual explanations for tree models, linear models and scorecards."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monocf.errors import DataError, ModelError, MonocfError, MonocfWarning, SettingError

if TYPE_CHECKING:
    from monocf.case_based.gcf import GCF
    from monocf.case_based.mbc import MBC
    from monocf.explainer.core import Explainer, load
    from monocf.explainer.training import fit
    from monocf.features.feature import Feature
    from monocf.results.explanations import Counterfactual, Explanation, Explanations

__version__ = "0.3.0"
__all__ = [
    "GCF",
    "MBC",
    "Counterfactual",
    "DataError",
    "Explainer",
    "Explanation",
    "Explanations",
    "Feature",
    "ModelError",
    "MonocfError",
    "MonocfWarning",
    "SettingError",
    "fit",
    "load",
]

# Names load on first use, so that `monocf --help` does not wait for NumPy and the rest.
_HOMES = {
    "Counterfactual": "results.explanations",
    "Explainer": "explainer.core",
    "Explanation": "results.explanations",
    "Explanations": "results.explanations",
    "Feature": "features.feature",
    "GCF": "case_based.gcf",
    "MBC": "case_based.mbc",
    "fit": "explainer.training",
    "load": "explainer.core",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f"monocf.{_HOMES[name]}"), name)
        if name in ("distributed", "measures", "plots"):
            return import_module(f"monocf.{name}")
        raise AttributeError(f"module 'monocf' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "distributed", "measures", "plots"]
