"""Small systems with known answers, simulated here in plain NumPy."""

import gc
import json
import os
import shlex
import sys
from itertools import islice
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from calandria.cli import main
from calandria.plants import Plant
from calandria.plants.reference import evaporator, evaporator_graph
from calandria.subnets import ARX, Local
from calandria.subnets.training.options import Training
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=12, database=None)
settings.load_profile("seeded")

# Most of the tests' time goes into compiling, and into collecting the garbage of that.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_backend_extra_options=xla_cpu_disable_loop_unrolling"
)
gc.set_threshold(50_000)

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def _compile_once(tmp_path_factory, worker_id):
    """The workers share compiled code, in a folder of this run."""
    folder = tmp_path_factory.getbasetemp()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache = str((folder if worker_id == "master" else folder.parent) / "jax")
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    jax.config.update("jax_compilation_cache_max_size", 1 << 30)  # which also makes it take a lock


@pytest.fixture
def briefly(monkeypatch):
    """Every stage of training ends after three iterations. For tests of all that lies around it."""
    points = Training.points
    monkeypatch.setattr(Training, "points", lambda *arguments: (islice(points(*arguments)[0], 3), 3))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        monkeypatch.setattr(sys, "argv", shlex.split(f"calandria {line}"))
        with pytest.raises(SystemExit) as exit:
            main.main()
        printed = capsys.readouterr()
        assert exit.value.code == code, printed.err
        return printed.err if code else json.loads(printed.out) if "--json" in line else printed.out

    return run


def _levels(rng, rows, low=-1.0, high=1.0, hold=8):
    return np.repeat(rng.uniform(low, high, rows // hold + 1), hold)[:rows]


@pytest.fixture(scope="session")
def levels():
    return _levels


@pytest.fixture(scope="session")
def linear_log():
    """y[t] = 3 + 0.8 y[t-1] + 0.5 u[t-1] - 0.3 d[t-2], which rests at y = 15 + 2.5 u - 1.5 d."""

    def make(rows=400, seed=0, noise=0.0, gain=0.5):
        rng = np.random.default_rng(seed)
        u, d, y = _levels(rng, rows), _levels(rng, rows, hold=5), np.zeros(rows)
        y[:2] = 15 + 5 * gain * u[0] - 1.5 * d[0]
        for t in range(2, rows):
            y[t] = 3 + 0.8 * y[t - 1] + gain * u[t - 1] - 0.3 * d[t - 2]
        return pd.DataFrame({"u": u, "d": d, "y": y + noise * rng.normal(size=rows)})

    return make


@pytest.fixture(scope="session")
def linear_model(linear_log):
    return Plant({"y": ARX({"u": 1, "d": [2]}, feedback=1)}).fit(linear_log())


@pytest.fixture(scope="session")
def nonlinear_log():
    """A saturating stage that feeds a lag."""

    def make(rows=600, seed=0, noise=0.01):
        rng = np.random.default_rng(seed)
        u, a, b = _levels(rng, rows, -2, 2), np.zeros(rows), np.zeros(rows)
        for t in range(1, rows):
            a[t] = 0.6 * a[t - 1] + np.tanh(1.5 * u[t - 1])
            b[t] = 0.7 * b[t - 1] + 0.3 * a[t - 1]
        return pd.DataFrame({"u": u, "a": a + noise * rng.normal(size=rows), "b": b + noise * rng.normal(size=rows)})

    return make


@pytest.fixture(scope="session")
def pi_log():
    """A first-order plant with a gain of 2 under PI control, with a load that drifts at its input."""

    def make(seed=0, *, steps=True, setpoints=None, gain=2.0, delay=1, meter=0.0, integrates=False):
        rng, pole = np.random.default_rng(seed), np.exp(-0.1)
        setpoints = 80 + steps * _levels(rng, 3000, hold=200) if setpoints is None else setpoints
        rows, kp, reset = len(setpoints), 10 / gain / (5 + 2 * delay), 60 if integrates else 10
        load, noise = np.cumsum(0.02 * rng.normal(size=rows)), 0.02 * rng.normal(size=rows)
        u, y, x, integral = np.zeros(rows), np.zeros(rows), 0, 0
        for t in range(rows):
            x = (1 if integrates else pole) * x + (1 - pole) * (gain * u[t - delay] + load[t])
            y[t] = 80 + x + noise[t]
            integral += kp * (setpoints[t] - y[t]) / reset
            u[t] = kp * (setpoints[t] - y[t]) + integral
        return pd.DataFrame({"u": 50 + u + meter * rng.normal(size=rows), "y": y, "sp": setpoints})

    return make


@pytest.fixture(scope="session")
def water():
    return evaporator("water")


@pytest.fixture(scope="session")
def water_trials(water):
    return water.trials(seed=7)


@pytest.fixture(scope="session")
def water_nets(water_trials):
    train, stop, _ = water_trials
    return evaporator_graph(Local).fit(train.log, stop=stop.log, iterations=6, restarts=1)


@pytest.fixture(scope="session")
def data():
    """Public data sets, which are not part of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not here")
    return folder
