"""Models in their libraries' own file formats."""

from pathlib import Path
from typing import Any

from monocf.errors import ModelError


def open_model(path: Path) -> Any:
    import xgboost

    try:
        booster = xgboost.Booster(model_file=bytearray(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path} as a saved XGBoost model (.json or .ubj).") from error
    if booster.attr("scikit_learn") is None:
        return booster
    wrapper = xgboost.XGBClassifier()
    wrapper.load_model(bytearray(path.read_bytes()))
    return wrapper
