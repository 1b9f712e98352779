"""A first-order plant in NumPy, with a model that was fitted to its noisy log."""

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, Controller
from true_plants import FirstOrder, first_order


@pytest.fixture(scope="session")
def first_order_case():
    return first_order()


@pytest.fixture(scope="session")
def controlling(first_order_case):
    """Builds a controller. The plant settles at y = 60 + 0.5 (u - 50) + (d - 20) + load."""

    def build(u=(), y=(), **options):
        mv, cv = {"low": 0, "high": 100, "max_move": 2} | dict(u), {"setpoint": 60} | dict(y)
        return Controller(first_order_case.model, mv={"u": MV(**mv)}, cv={"y": CV(**cv)}, **options)

    return build


@pytest.fixture(scope="session")
def drive():
    """Runs a controller on the true plant. Each keyword is a function of the step, and of the honest value."""

    def run(
        controller,
        steps=200,
        *,
        sensor=lambda t, y: y,
        read_back=lambda t, u: u,
        valve=lambda t, sent, u: sent,
        load=lambda t: 0,
        told=lambda t: {},
        start=50.0,
    ):
        plant, rng, rows, u = FirstOrder(), np.random.default_rng(0), [], start
        plant.outputs["y"] += 0.5 * (start - 50)
        for t in range(steps):
            y = plant.outputs["y"]
            move = controller.step({"y": sensor(t, y + 0.05 * rng.normal()), "u": read_back(t, u), "d": 20}, **told(t))
            u = valve(t, move.writes.get("u", u), u)
            rows.append((y, u, move.writes.get("u", np.nan), move.mode, move.status, "; ".join(move.notes), move))
            plant.step({"u": u, "d": 20, "load": load(t)})
        return pd.DataFrame(rows, columns=["y", "u", "written", "mode", "status", "notes", "move"])

    return run
