"""What the package imports: only what it declares, and nothing heavy until it is needed."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODEL_LIBRARIES = {
    "catboost",
    "category_encoders",
    "feature_engine",
    "imblearn",
    "interpret",
    "lightgbm",
    "optbinning",
    "sklearn",
    "skops",
    "statsmodels",
    "xgboost",
}
# The package that installs each of these modules.
PROVIDERS = {"arro3": "arro3-io", "mpl_toolkits": "matplotlib", "pydantic_core": "pydantic", "sklearn": "scikit-learn"}


def test_explainer_loads_no_model_library_plotting_library_or_web_framework():
    script = "import sys; from monocf import Explainer; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "monocf.explainer.core" in loaded
    assert not loaded & (MODEL_LIBRARIES | {"fastapi", "matplotlib", "starlette", "uvicorn"})


def imported_modules():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_every_import_is_declared_and_every_dependency_is_imported():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    required = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    optional = {re.match(r"[\w-]+", line)[0] for extra in project["optional-dependencies"].values() for line in extra}
    modules = {name.partition(".")[0] for name in imported_modules()} - sys.stdlib_module_names - {"monocf"}
    packages = {PROVIDERS.get(module, module) for module in modules}
    # A reader is imported only for a model of its library, and whoever has the model has the library.
    assert packages - required - optional - MODEL_LIBRARIES == set()
    assert required - packages == {"arro3-core"}  # the other half of the module arro3
