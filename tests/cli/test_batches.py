"""Batches and tables through the commands."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calandria.cli.project.data import gather
from calandria.cli.project.file import read_project
from calandria.plants import read_log

YEAST = Path(__file__).parent.parent.parent / "examples" / "yeast.toml"
PROJECT = """
[data]
dt = "1h"
{runs}
[signals]
feed = "rate(total)"

[blocks.X]
equation = "gain * strength * feed - decay * X"
params = {{ gain = 1, decay = 0.2 }}
bounds = {{ decay = [0, inf] }}

[rivals."no decay".X]
equation = "gain * strength * feed"
params = {{ gain = 1 }}
"""


@pytest.fixture
def batches(run):
    """X' = 2 strength feed - 0.1 X, with an assay every fourth hour from the second on."""
    tables = ""
    for i in range(1, 5):
        feed, x = np.r_[0, np.random.default_rng(i).random(28)], np.zeros(29)
        for t in range(28):
            x[t + 1] = np.exp(-0.1) * x[t] - np.expm1(-0.1) * 20 * i * feed[t]
        time = pd.date_range(f"2026-05-1{i + 2}", periods=29, freq="1h", name="time")
        pd.DataFrame({"total": 100 + np.r_[0, feed[:-1].cumsum()]}, time).to_csv(f"online{i}.csv")
        pd.DataFrame({"X": x}, time)[1::4].to_csv(f"lab{i}.csv")
        tables += f'[[data.runs]]\nname = "B{i}"\nfiles = ["online{i}.csv", "lab{i}.csv"]\n'
        tables += f'constants.strength = {i}\ninitial.X = "first"\n'
    Path("plant.toml").write_text(PROJECT.format(runs=tables))


def test_batches_are_fitted_cross_validated_and_estimated_live(run, batches, monkeypatch):
    fit = run("fit --json")
    assert fit["parameters"] == pytest.approx({"gain": 2, "decay": 0.1}, rel=1e-3)
    assert fit["estimates"]["gain"]["status"] == "identified"
    assert [len(record) for record in gather(read_project(Path("plant.toml"))).validation] == [29]

    result = run("cross-validate --json")
    assert result["readings"] == {"X": 24}
    assert result["rmse"]["model"]["X"] < 0.01 < 1 < result["rmse"]["no decay"]["X"]
    assert [row["fold"] for row in result["by_fold"]] == ["B1", "B2", "B3", "B4", "pooled"]

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("online3.csv").read_bytes())))
    truth = read_log("lab3.csv")["X"].to_numpy()
    for line in ("run --set strength=3", "run plant.toml online3.csv --set strength=3"):
        np.testing.assert_allclose(pd.read_csv(io.StringIO(run(line)))["X"][1::4], truth, atol=0.02)


def test_a_table_gives_a_project_a_model_and_a_ranking(run, briefly):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["pH", "<b>load"])
    table = table.assign(batch=range(101, 161), site="north", Yield=3 * table["<b>load"] - table["pH"])
    table.loc[5, "pH"] = np.nan
    table.to_csv("batches.csv", sep=";", decimal=",", index=False)
    result = run("explain batches.csv --outputs yield --json")
    assert [row["reads"] for row in result["by_signal"]] == ["<b>load", "pH"]
    assert result["rmse"]["Yield"] < 0.3
    assert "<b>" not in Path("batches-explained.html").read_text("utf-8")
    predicted = pd.read_csv(io.StringIO(run("predict batches.cal batches.csv")), index_col="batch")["Yield"]
    assert predicted.index[0] == 101
    np.testing.assert_allclose(predicted.drop(106), table["Yield"].drop(5), atol=0.2)
    assert "exists already" in run("explain batches.csv --outputs yield", 1)


def test_the_yeast_project_reads_the_raw_files(data):
    runs = gather(read_project(YEAST)).runs
    assert [run["cX"].iloc[0] for [run] in runs.values()] == [1.85, 1.4, 1.45, 1.6, 1.4]
    assert sum(run["cX"].iloc[1:].count() for [run] in runs.values()) == 107
