import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import monocf
from monocf.cli import commands


def _run(*words, status=0, stdin=None):
    result = CliRunner().invoke(commands(), [str(word) for word in words], input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(monocf.__file__).parents[1]))  # For commands in a process of their own.
    return _run


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    _run("demo", folder)
    return folder


@pytest.fixture
def demo(run, demo_folder, tmp_path):
    """`run`, in a folder that holds the demo's files."""
    shutil.copytree(demo_folder, tmp_path, dirs_exist_ok=True)
    return run


@pytest.fixture(scope="session")
def small_demo_folder(demo_folder, tmp_path_factory):
    folder = shutil.copytree(demo_folder, tmp_path_factory.mktemp("small"), dirs_exist_ok=True)
    spec = folder / "spec.toml"
    spec.write_text("folds = 0\nparams = { n_estimators = 20, learning_rate = 0.4 }\n" + spec.read_text())
    _run("fit", folder / "loans.csv", "--spec", spec, "-o", folder / "loan.mcf")
    return folder


@pytest.fixture
def few_trees(demo, small_demo_folder, tmp_path):
    """Swaps the demo's model for one that opens sooner, where a test does not rest on the demo's own figures."""
    shutil.copytree(small_demo_folder, tmp_path, dirs_exist_ok=True)
