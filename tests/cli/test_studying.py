"""Studies through the command."""

from pathlib import Path

import pytest
from distributed import LocalCluster

NETS = """
[data]
files = "log.csv"

[blocks.a]
reads = ["u"]

[blocks.b]
reads = ["a"]

[fit]
restarts = 1
"""


@pytest.mark.parametrize(("name", "rows"), [("modules", 12), ("models", 6), ("training", 6)])
def test_each_study_of_models_writes_its_report_and_resumes(run, nonlinear_log, monkeypatch, name, rows):
    nonlinear_log(150).to_csv("log.csv", index=False)
    Path("plant.toml").write_text(NETS + "iterations = 0\n")
    first = run(f"study {name} plant.toml --seeds 1 --workers 1 --json --out here")
    assert (len(first["runs"]), first["failures"], first["resumed"]) == (rows, [], 0)
    assert "<img" in Path("here/report.html").read_text("utf-8")
    monkeypatch.setattr("calandria.cli.report.study.study_report", lambda path, *_: path)
    again = run(f"study {name} --seeds 1 --workers 1 --json --out here plant.toml")
    assert (again["runs"], again["resumed"]) == (first["runs"], len(list(Path("here/cases").iterdir())))


def test_a_sweep_in_other_processes_and_the_mistakes_in_asking_for_one(run):
    run("fit")
    result = run("study sweep plant.toml --over horizon=5,20 move_weight=1 --seeds 1 --workers 2 --json")
    assert [(row["horizon"], row["unsolved steps"]) for row in result["summary"]] == [(5, 0), (20, 0)]
    assert "Did you mean 'horizon'" in run("study sweep plant.toml --over horizen=5 --workers 1", 1)
    assert "not both" in run("study sweep plant.toml --workers 2 --scheduler 127.0.0.1:1", 1)
    assert "Name a fitted project" in run("study monte-carlo", 1)


def test_a_study_runs_on_a_dask_scheduler(run):
    run("fit")
    line = "study sweep plant.toml --over horizon=5 --seeds 2 --json"
    alone = {"n_workers": 1, "processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**alone, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster:
        remote = run(f"{line} --out remote --scheduler {cluster.scheduler_address}")
    assert [row["cost"] for row in remote["runs"]] == [row["cost"] for row in run(f"{line} --workers 1")["runs"]]
