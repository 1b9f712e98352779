"""Studies: their answers on known systems, and their cases in this process, in others, and on Dask."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, Controller, closed_loop, monte_carlo, sweep
from calandria.plants import Plant, explain, study
from calandria.plants.studies.cases import Case, fingerprint, run_cases
from calandria.subnets import ARX, CalandriaError, Dense, Local, Physics
from calandria.subnets.compiling import float64
from calandria.subnets.training.objectives.objective import Objective
from calandria.subnets.training.stage import tapes
from distributed import Client

PLANT = Plant({"a": Local(["u"], lags=2), "b": Local(["a"], lags=2)})


@pytest.fixture(scope="module")
def logs(nonlinear_log):
    return nonlinear_log(120), nonlinear_log(120, seed=1)


def test_a_study_reports_what_a_plain_fit_gives(logs):
    result = study("connections", PLANT, *logs, signals=["a"], seeds=[4], iterations=8)
    model = Plant({"a": Local(["u"], lags=2)}).fit(logs[0], seed=4, restarts=1, iterations=8)
    expected = ((model.simulate(logs[1]) - logs[1])["a"][2:] ** 2).mean() / logs[0]["a"].var(ddof=0)
    assert result.summary.loc[("default recipe", "a", "local"), "error"] == pytest.approx(expected)
    assert result.summary.loc["paper's recipe", "parameters"].tolist() == [25, 25]


def test_teacher_forcing_scores_every_row_once_and_one_step_ahead(linear_log):
    log = linear_log(noise=0.2)
    model = Plant({"y": ARX({"u": 1, "d": [2]}, feedback=2)}).fit(log)
    system = model.system
    objective = float64(Objective)(system, list(system.parameters), tapes(system, [model._record(log)]), 1)
    squares = float64(objective.at)(np.zeros(len(objective.free))).squares
    assert squares[0] == pytest.approx(((model.predict(log) - log)["y"][2:] ** 2).sum())


def test_a_failing_case_ends_nothing_and_a_resumed_study_runs_only_what_is_left(tmp_path):
    calls = []

    def case(i):
        calls.append(i)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return {"runs": [{"error": np.float64(1) * (1 / (i - 1))}]}

    case.identity = "case"
    cases = [Case({"kind": "k", "seed": i}, case, (i,)) for i in range(5)]
    with pytest.raises(KeyboardInterrupt):
        run_cases("test", cases, ["kind"], None, tmp_path)
    with ThreadPoolExecutor(1) as threads:
        result = run_cases("test", cases, ["kind"], threads, tmp_path)
    assert calls == [0, 1, 2, 3, 1, 3, 4]
    assert result.runs["error"].tolist() == [-1, 1, 1 / 2, 1 / 3]
    assert result.failures.to_dict("records") == [
        {"kind": "k", "seed": 1, "failure": "ZeroDivisionError: division by zero"}
    ]


def test_any_change_of_the_data_or_the_plant_makes_a_case_new(logs, linear_model):
    def decay(rate):
        return Plant({"y": Physics(lambda y: -rate * y)})

    values = [logs[0], logs[0].round(9), PLANT, PLANT.swap("a", Local(["u"], lags=3)), decay(1), decay(2), linear_model]
    assert len(set(map(fingerprint, values))) == len(values)
    assert fingerprint([logs[0].copy(), decay(1)]) == fingerprint([logs[0], decay(1)])


@pytest.mark.parametrize(
    ("name", "plant", "words"),
    [
        ("conections", PLANT, "Did you mean"),
        ("hidden", Plant({"a": ARX(["u"])}), "another kind"),
        ("solids", PLANT, "simulator"),
    ],
)
def test_a_study_that_does_not_suit_is_refused(logs, name, plant, words):
    with pytest.raises(CalandriaError, match=words):
        study(name, plant, *logs)


def test_explain_blames_the_wrong_block_and_not_those_that_pass_its_error_on(nonlinear_log):
    log = nonlinear_log(noise=0.001).eval("c = b.ewm(alpha=0.5, adjust=False).mean().shift().bfill()", engine="python")
    model = Plant({"c": ARX(["b"], lags=1), "b": ARX(["a"], lags=1), "a": ARX(["u"], lags=1)}).fit(log)
    table = explain(model, log).blame
    assert table.loc["a"].tolist()[:2] == [pytest.approx(1, abs=0.01), 2]
    assert table["others"].drop("a").abs().max() < 0.01


def test_neurons_are_named_for_what_they_see_and_add_up_to_the_prediction(logs):
    model = Plant({"a": Local(["u"], lags=[1, 3], linear=False), "b": Dense(["a"], hidden=2)}).fit(
        logs[0], iterations=0
    )
    traces = explain(model, logs[1]).neurons
    assert list(traces["a"]) == ["u (1)", "u (2)", "a (1)", "a (2)", "t − 1", "t − 3"]
    assert list(traces["b"]) == ["neuron (1)", "neuron (2)"]
    inside = traces["a"] @ model.system.values[("a",), "output"][0]
    expected = logs[0]["a"].mean() + logs[0]["a"].std(ddof=0) * inside
    np.testing.assert_allclose(model.predict(logs[1])["a"][1:], expected[1:])


@pytest.fixture(scope="module")
def controller(linear_model):
    return Controller(linear_model, mv={"u": MV(low=-3, high=3)}, cv={"y": CV(setpoint=15)}, horizon=12)


SCENARIO = {"steps": 40, "setpoints": {"y": {5: 16}}, "noise": {"y": 0.05}}


def test_monte_carlo_varies_one_cause_at_a_time(controller):
    result = monte_carlo(controller, seeds=4, **SCENARIO)
    costs = result.runs.set_index(["varied", "seed"])["cost"]
    assert costs["nothing", 0] == pytest.approx(
        closed_loop(controller, controller.model, **SCENARIO | {"noise": {}}).cost
    )
    assert costs["noise", 3] == pytest.approx(closed_loop(controller, controller.model, seed=3, **SCENARIO).cost)
    assert costs.nunique() == 17


def test_a_load_on_an_input_is_cancelled(controller):
    loop = closed_loop(controller, controller.model, steps=120, loads={"u": {5: 0.4}})
    assert loop.signals["u"].iloc[-1] - loop.signals["u"].iloc[4] == pytest.approx(-0.4, abs=0.02)


def test_a_sweep_scores_every_tuning_by_the_same_weights(controller):
    table = sweep(controller, over={"move_weight": [0.01, 1, 100]}, seeds=1, **SCENARIO | {"noise": {}}).summary
    assert table["cost"].idxmin() == 1
    assert table["RMSE of y"].is_monotonic_increasing
    assert table["movement of u"].is_monotonic_decreasing


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers on loopback. Nothing restarts a worker that is killed."""
    file, dask = tmp_path / "scheduler.json", [sys.executable, "-m", "dask"]
    common = ["--scheduler-file", str(file), "--host", "127.0.0.1", "--no-dashboard"]
    scheduler = ["scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", str(tmp_path)]
    processes = [
        subprocess.Popen([*dask, *own, *common], stderr=subprocess.DEVNULL) for own in (scheduler, worker, worker)
    ]
    try:
        with Client(scheduler_file=str(file), set_as_default=False, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_same_results_even_if_a_worker_is_killed(cluster, logs, tmp_path):
    (client, worker), folder = cluster, tmp_path / "cases"
    # The rival reads a tag that the log lacks, so its case fails.
    options = {
        "seeds": 4,
        "iterations": 3,
        "joint": False,
        "restarts": 1,
        "rivals": {"broken": Plant({"a": ARX(["absent"])})},
    }
    plant = Plant({"a": Dense(["u"], lags=1, hidden=2)})

    def kill_it_in_the_middle():
        deadline = time.monotonic() + 120
        while not list(folder.glob("*.json")) and time.monotonic() < deadline:
            time.sleep(0.005)
        worker.kill()
        return len(list(folder.glob("*.json")))

    with ThreadPoolExecutor(1) as threads:
        killer = threads.submit(kill_it_in_the_middle)
        spread = study("models", plant, *logs, executor=client.get_executor(pure=False), folder=folder, **options)
    alone = study("models", plant, *logs, **options)
    assert 0 < killer.result() < len(alone.runs) == 9
    for name in ("runs", "horizons"):
        pd.testing.assert_frame_equal(spread.tables[name], alone.tables[name], rtol=1e-9)
    assert spread.failures["model"].tolist() == ["broken"]
    on_dask = plant.fit(logs[0], iterations=3, executor=client.get_executor(pure=False))
    np.testing.assert_allclose(on_dask.system.theta, plant.fit(logs[0], iterations=3).system.theta, rtol=1e-9)
