"""Logs with flags, damage, batches and other units, through the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calandria.cli.project.data import gather
from calandria.cli.project.file import read_project

ARX_ONLY = "--inputs u d --outputs y --kinds ARX --linear"


@pytest.fixture
def log(linear_log):
    return (
        linear_log(200, noise=0.01).round(4).set_axis(pd.date_range("2026-05-20", periods=200, freq="min", name="Time"))
    )


def test_flagged_readings_and_a_damaged_column_are_named_and_do_not_reach_the_fit(command, log):
    is_bad = np.arange(200) // 5 == 20
    export = log.assign(y=log["y"].mask(is_bad, 0), y_Q=np.where(is_bad, "B", "G"), spare=["1.5", "1.2.3"] * 100)
    export.to_csv("log.csv")
    found = command("inspect log.csv --json")
    assert (found["signals"]["y"]["discarded"], set(found["left_out"])) == (5, {"y_Q", "spare"})
    assert list(command("inspect log.csv --read columns=y --json")["signals"]) == ["y"]
    assert "'1.2.3' in column 'spare'" in command("init log.csv --inputs spare --outputs y", code=1)
    command(f"init log.csv {ARX_ONLY}")
    gains = {row["input"]: row["gain"] for row in command("fit plant.toml --json")["gains"]}
    assert gains == pytest.approx({"u": 2.5, "d": -1.5}, rel=0.02)


def test_files_in_different_units_are_refused(command, log):
    log[:100].rename(columns={"u": "u (t/h)"}).to_csv("a.csv")
    log[100:].rename(columns={"u": "u (kg/h)"}).to_csv("b.csv")
    assert "t/h in a.csv, but in kg/h in b.csv" in command(f"init a.csv b.csv {ARX_ONLY}", code=1)
    assert not Path("plant.toml").exists()


def test_a_project_has_a_run_for_each_batch_of_a_table(command, log):
    log.assign(Batch=np.repeat(list("ABCD"), 50)).to_csv("log.csv")
    command(f"init log.csv {ARX_ONLY}")
    runs = gather(read_project(Path("plant.toml"))).runs
    assert {name: len(record) for name, [record] in runs.items()} == dict.fromkeys("ABCD", 50)
