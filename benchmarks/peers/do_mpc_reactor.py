"""do-mpc's side of reactor.py: its nominal controller and its own simulator, on equations written out again here."""

import json
import sys
import time
import warnings
from pathlib import Path

import casadi
import numpy as np

with warnings.catch_warnings(action="ignore"):  # about optional features
    import do_mpc

warnings.filterwarnings("ignore", category=FutureWarning)
path = Path(sys.argv[1])
job = json.loads(path.read_text())

model = do_mpc.model.Model("continuous", "SX")
CA, CB, TR, TK = (model.set_variable("_x", name) for name in ("CA", "CB", "TR", "TK"))
F, Qd = (model.set_variable("_u", name) for name in ("F", "Qd"))
k, k3 = 1.287e12 * casadi.exp(-9758.3 / (TR + 273.15)), 9.043e9 * casadi.exp(-8560 / (TR + 273.15))
exchanged, capacity = 4032 * 0.215 * (TK - TR), 0.9342 * 3.01
model.set_rhs("CA", F * (5.1 - CA) - k * CA - k3 * CA**2)
model.set_rhs("CB", k * (CA - CB) - F * CB)
model.set_rhs("TR", F * (130 - TR) + (11 * k * CB + 41.85 * k3 * CA**2 - 4.2 * k * CA + exchanged / 10.01) / capacity)
model.set_rhs("TK", (Qd - exchanged) / 10)
model.setup()

mpc = do_mpc.controller.MPC(model)
mpc.settings.n_horizon, mpc.settings.t_step, mpc.settings.n_robust = job["horizon"], 0.005, 0
mpc.settings.collocation_deg, mpc.settings.collocation_ni = 2, 2
mpc.settings.supress_ipopt_output()
for name, (low, high, scale, _) in job["inputs"].items():
    mpc.bounds["lower", "_u", name], mpc.bounds["upper", "_u", name], mpc.scaling["_u", name] = low, high, scale
for name, (low, high, scale) in job["states"].items():
    mpc.bounds["lower", "_x", name], mpc.scaling["_x", name] = low, scale
    if name != "TR":
        mpc.bounds["upper", "_x", name] = high
mpc.set_nl_cons("TR", model.x["TR"], ub=job["states"]["TR"][1], soft_constraint=True, penalty_term_cons=100)
error = (model.x["CB"] - job["setpoint"]) ** 2
mpc.set_objective(mterm=error, lterm=error)
mpc.set_rterm(**{name: weight for name, (*_, weight) in job["inputs"].items()})
mpc.setup()

simulator = do_mpc.simulator.Simulator(model)
simulator.set_param(t_step=0.005, abstol=1e-10, reltol=1e-10)
simulator.setup()
mpc.x0 = simulator.x0 = state = np.array([[job["start"][name]] for name in job["states"]])
mpc.u0 = np.array([job["start"][name] for name in job["inputs"]])
mpc.set_initial_guess()
answer = {"version": do_mpc.__version__, "seconds": [], "rows": []}
for _ in range(job["steps"]):
    began = time.perf_counter()
    inputs = mpc.make_step(state)
    answer["seconds"].append(time.perf_counter() - began)
    answer["rows"].append([*inputs.ravel(), *state.ravel()])
    state = simulator.make_step(inputs)
path.write_text(json.dumps(answer))
