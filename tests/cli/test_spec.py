import inspect
from functools import partial
from pathlib import Path

import pytest

import monocf
from monocf import Feature, SettingError
from monocf.cli.jobs.spec import KEYS, read_limits, read_spec

TOP = 'target = "y"\ndesired = 1\n'


def read(tmp_path, text, reader=read_spec):
    (tmp_path / "spec.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return reader(tmp_path / "spec.toml")


def test_the_keys_are_the_arguments_of_fit():
    assert KEYS.keys() - {"at_least", "at_most"} == inspect.signature(monocf.fit).parameters.keys() - {"table"}


def test_as_windows_saves_it(tmp_path):
    text = TOP + 'also = ["models/b.json"]\n[features]\n"größe" = { change = "up", step = 5 }\n'
    assert read(tmp_path, "\ufeff" + text.replace("\n", "\r\n")) == {
        "target": "y",
        "desired": 1,
        "also": [tmp_path / "models" / "b.json"],
        "features": {"größe": Feature("up", step=5)},
    }


def test_a_column_may_be_called_like_a_key(tmp_path):
    spec = read(tmp_path, TOP + '[derived]\nmargin = "a - b"\n[features]\nid = "up"\nparams = { change = "any" }')
    assert spec["features"] == {"id": Feature("up"), "params": Feature("any")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOP + "cutof = 0.6", "Did you mean 'cutoff'"),
        (TOP + '[feature]\na = "up"', "Did you mean 'features'"),
        (TOP + 'income = "up"', r"below the line \[features\]"),
        (TOP + '[features]\na = "up"\ncutoff = 0.6', r"cutoff stands under \[features\]"),
        (TOP + '[features]\na = "up"\nid = "name"', r"id stands under \[features\]"),
        (TOP + '[features.a]\nchange = "up"\nmargin = 0.1', r"margin stands under \[features.a\]"),
        (TOP + '[reason_groups]\nrules = ["a < b"]', r"rules stands under \[reason_groups\]"),
        (TOP + '[features]\nemp.var.rate = "up"', 'Write "emp.var.rate" ='),
        (TOP + "[features]\na = { step = 5 }", "a: change is missing"),
        (TOP + '[features]\na = { chnage = "up" }', "Did you mean 'change'"),
        (TOP + 'ignore = "gender"', "Expected a list of columns"),
        (TOP + "cutoff = [0.6]", "Expected a probability"),
        (TOP + "id = \u201cname\u201d", "(?s)line 3.*straight quotes"),
        (TOP + '[features]\na = "up"\na = "down"', "not valid TOML"),
        (TOP + "rules = " + "[" * 5000, "not valid TOML"),
        ('target = "y"', "desired is missing"),
        (TOP.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(SettingError, match=message):
        read(tmp_path, text)


def test_limits_for_one_run(tmp_path):
    reader = partial(read_limits, standing={"a": Feature("up")})
    for text in ('a = "down"', '[features]\na = "down"'):
        assert read(tmp_path, text, reader) == {"a": Feature("down")}
    assert read(tmp_path, "a = { max_move = 5 }", reader) == {"a": Feature("up", max_move=5)}
    with pytest.raises(SettingError, match="b: change is missing"):
        read(tmp_path, "b = { max_move = 5 }", reader)
    with pytest.raises(SettingError, match="also sets 'cutoff'"):
        read(tmp_path, 'cutoff = 0.7\n[features]\na = "down"', reader)


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "examples").glob("*.toml")), ids=lambda x: x.stem)
def test_the_examples_are_valid(path):
    assert sum(feature.change != "never" for feature in read_spec(path)["features"].values()) >= 3
