import ast
from pathlib import Path

import monocf

LAYERS = [
    ("arrays", "errors"),
    ("tables", "features"),
    ("models",),
    ("search",),
    ("methods",),
    ("explainer",),
    ("analysis", "plots", "paper", "measures", "distributed"),
    ("cli", "server", "__init__", "__main__"),
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def test_imports_point_only_downwards():
    root, upwards = Path(monocf.__file__).parent, set()
    for path in root.rglob("*.py"):
        own = path.relative_to(root).with_suffix("")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("monocf."):
                other = node.module.split(".")[1]
                if HEIGHT[other] > HEIGHT[own.parts[0]]:
                    upwards.add((own.as_posix(), other))
    assert upwards == {("explainer/core", "analysis")}
