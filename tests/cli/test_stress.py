"""Degenerate logs, oversized input and damaged files: a right result or a clear error, and never a traceback."""

import contextlib
import copy
import json
import re
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calandria.cli.project.data import gather
from calandria.cli.project.file import read_project
from calandria.cli.project.starter import _toml
from calandria.plants import Plant, inspect_log, load, prepare, read_log
from calandria.subnets import ARX, CalandriaError, Dense, Local, Physics
from calandria.subnets.expression import Expression
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

DATA = Path(__file__).parents[1] / "data"
fuzzed = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("", "No rows of numbers"),
        ("0,1,2\n", "fewer than two readings"),
        ("".join(f"{t},1,2\n" for t in range(50)), "constant"),
        ("".join(f"{t},Bad,\n" for t in range(50)), "no readings"),
        ("".join(f"{t},{t % 7},3.4e38\n" for t in range(50)), "'y': it is constant, empty"),
    ],
    ids=["empty", "one row", "constant", "all missing", "all void"],
)
def test_a_log_with_nothing_to_learn_is_refused_and_nothing_is_written(command, rows, words):
    Path("log.csv").write_text("time,u,y\n" + rows)
    assert words in command("init log.csv --inputs u --outputs y", code=1)
    assert [path.name for path in Path().iterdir()] == ["log.csv"]


def test_an_error_names_the_option_as_the_command_spells_it(command):
    Path("log.csv").write_text("time,u\n01/02/2026 10:00,1\n01/02/2026 10:01,2\n")
    assert "--read dayfirst=" in command("inspect log.csv", code=1)


@pytest.mark.parametrize(
    "blocks",
    [
        lambda: {"y": ARX(["u", "v", "w"], lags=1000)},
        lambda: {"y": Dense(["u"], lags=100, hidden=1000, members=20)},
        lambda: {f"y{i}": Local(["u"], lags=[1000]) for i in range(6)},
        lambda: dict.fromkeys(map(str, range(1001)), ARX(["u"])),
    ],
    ids=["taps", "weights", "delay line", "outputs"],
)
def test_a_plant_past_a_limit_is_refused_as_it_is_built(blocks):
    with pytest.raises(CalandriaError, match=r"limit is|from \d to [12]000"):
        Plant(blocks())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b\n1," + "x" * 200_000 + "\n" + "1,2\n" * 9, "too long"),
        ("a,b\n" + "1,2\n" * 50_000 + "1," * 4000 + "1\n", "Line 50002 has 4001 fields"),
        ("time,tag,value\n" + "".join(f"{i},t{i},1\n" for i in range(6000)), "5000 columns"),
        ("time,a,time,b\n" + "2026-01-01T00:00Z,1,2026-01-01T00:01,2\n" * 3, "not written alike"),
    ],
    ids=["cell", "row", "tags", "clocks"],
)
def test_a_log_past_a_limit_is_refused(tmp_path, text, words):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(CalandriaError, match=words):
        read_log(tmp_path / "log.csv")


def test_a_row_of_dashes_for_units_is_no_row_of_a_table(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n-,-\n1,2\n3,4\n")
    assert read_log(tmp_path / "table.csv").to_numpy().tolist() == [[1, 2], [3, 4]]


def test_nested_chains_of_comparisons_do_not_multiply():
    assert Expression("0 < (" * 60 + "u" + ") < 2" * 60, {})({"u": np.array([1.0, 3.0])}).tolist() == [1, 0]


WORDS = [*"uy012.+-*/^(),<=`\"'[]:\\#é \n", "1e400", "1j", "**", "and", "not", "max(", "exp(", "lambda", "__import__"]


@fuzzed
@given(st.lists(st.sampled_from(WORDS), max_size=7).map("".join))
def test_any_equation_is_refused_or_reads_only_its_own_names(text):
    with contextlib.suppress(CalandriaError):
        inputs = Plant({"y": Physics(text)}).inputs
        assert all(name in text for name in inputs)


LOGS = [
    "Title\nTime;A (kg);Mode\n;kg;\n01.02.2026 10:00;1,5;RUN\n01.02.2026 10:01;Bad;CIP\n13.02.2026 10:02;2,5;RUN\n",
    "time,tag,value,quality\n1,a,1,good\n1,b,2,bad\n2,a,3,good\n2,b,4,good\n",
    "Date\tClock\tx\n1/2/26\t1:00 PM\t5%\n1/2/26\t1:05 PM\t(6)\n1/13/26\t1:10 PM\t7\n",
    "t a\n1 2\n2 3\n3 4\n",
]
CELLS = [*',;\t \n\r"|-.:0#(é٣\x85', "", "1e999", "Bad", "time", "TRUE", "2026-13-45", "25:61", "sep=", "9" * 30]


@fuzzed
@given(st.sampled_from(LOGS), st.lists(st.tuples(st.integers(0, 70), st.integers(0, 3), st.sampled_from(CELLS))))
def test_any_log_is_refused_or_gives_finite_numbers(tmp_path, text, edits):
    parts = re.findall(r"\w+|\W", text)
    for place, count, cell in edits:
        parts[place : place + count] = [cell]
    (tmp_path / "log.csv").write_bytes("".join(parts).encode())
    with contextlib.suppress(CalandriaError):
        log = read_log(tmp_path / "log.csv")
        assert list(inspect_log(log).signals.index) == list(log)
        assert not np.isinf(pd.concat(prepare(log)).select_dtypes("number")).any(axis=None)


JUNK = [True, -1, 0, 2.5, 1e308, 10**30, np.inf, "", "y", "`", "-5min", [], [[]], ["u", "u"], {}, {"a": {"b": 1}}]


def spoilt(tree, data):
    """With one value, at any depth, replaced or left out."""
    tree = node = copy.deepcopy(tree)
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 3))):
            break
        node = node[key]
    node[key] = data.draw(st.sampled_from([None, *JUNK]))
    if node[key] is None:
        del node[key]
    return tree


@fuzzed
@given(st.data())
def test_any_project_is_refused_or_gives_records(run, data):
    tables = spoilt(tomllib.loads((DATA / "plant.toml").read_text()), data)
    Path("spoilt.toml").write_text("\n".join(f"{name} = {_toml(table)}" for name, table in tables.items()))
    with contextlib.suppress(CalandriaError):
        assert gather(read_project(Path("spoilt.toml"))).train


@fuzzed
@given(st.data())
def test_any_model_file_is_refused_or_can_be_saved_again(tmp_path, data):
    with zipfile.ZipFile(DATA / "format-1.cal") as old, zipfile.ZipFile(tmp_path / "spoilt.cal", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, json.dumps(spoilt(json.loads(content), data)) if name == "model.json" else content)
    try:
        model = load(tmp_path / "spoilt.cal")
    except CalandriaError:
        return
    model.save(tmp_path / "again.cal")
    np.testing.assert_array_equal(load(tmp_path / "again.cal").system.theta, model.system.theta)
