import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import monocf

COMMAND = [sys.executable, "-m", "monocf"]


def test_help_lists_commands_in_the_order_of_the_work(run):
    assert re.findall(r"^\W (\w+)  ", run("--help").stdout, re.MULTILINE)[:4] == ["demo", "init", "fit", "explain"]
    assert run("--version").stdout == f"monocf {monocf.__version__}\n"


def test_help_imports_nothing_slow():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "-h"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "pandas", "xgboost", "sklearn", "matplotlib"}


def test_an_ascii_terminal_and_a_closed_pipe(demo):
    pl.read_csv("applicants.csv").with_columns(applicant_id=pl.lit("Zoë" * 200)).write_csv("rows.csv")
    environment = {**os.environ, "LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "explain", "loan.mcf", "rows.csv"], env=environment, **pipes) as process:
        assert process.stdout.readline().startswith(rb"Zo\xebZo\xeb")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_users_text_stays_text(demo):
    rows = pl.read_csv("applicants.csv").head(2)
    rows.with_columns(applicant_id=pl.Series(["[bold]a[/red] :smile:", "b\x1b[2J\nc"])).write_csv("rows.csv")
    printed = demo("explain", "loan.mcf", "rows.csv").stdout
    assert "[bold]a[/red] :smile:" in printed
    assert r"b\x1b[2J\nc" in printed


def test_the_demo_prints_commands_that_give_what_it_printed(run):
    _, *steps = run("demo", "my demo").stdout.split("\n$ monocf ")
    assert {path.name for path in Path("my demo").iterdir()} == {"loans.csv", "applicants.csv", "spec.toml", "loan.mcf"}
    assert [step.split()[0] for step in steps] == ["fit", "explain"]
    command, _, printed = steps[1].partition("\n")
    assert printed.startswith(run(*shlex.split(command)).stdout)
    assert re.search(r"500 rows: \d+ already, \d+ found, \d+ impossible\n", printed)


@pytest.mark.parametrize("name", ["loans.csv", "applicants.csv", "spec.toml", "loan.mcf"])
def test_the_demo_leaves_other_files_alone(run, name):
    Path(name).write_text("mine")
    assert name in run("demo", ".", status=2).stderr
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_the_demo_can_run_again(demo):
    assert "Saved loan.mcf" in demo("demo", ".").stdout
