"""do-mpc's side of control_speed.py. It runs in do-mpc's own environment, and answers in the file it is given."""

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
problem = json.loads(path.read_text())
step, bounds = casadi.Function.deserialize(problem["function"]), np.array(problem["bounds"])

model = do_mpc.model.Model("discrete", "SX")
x = model.set_variable("_x", "x", (step.size1_in(0), 1))
u = model.set_variable("_u", "u", (len(bounds), 1))
target = model.set_variable("_tvp", "target", (len(problem["outputs"]), 1))
model.set_rhs("x", step(x, u))
model.setup()

mpc = do_mpc.controller.MPC(model)
mpc.settings.n_horizon, mpc.settings.t_step, mpc.settings.store_full_solution = problem["horizon"], 10, False
mpc.settings.supress_ipopt_output()
error = casadi.sumsqr(model.x["x"][problem["outputs"]] - model.tvp["target"])
mpc.set_objective(mterm=error, lterm=error)
mpc.set_rterm(u=np.ones(len(bounds)))
mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = -bounds, bounds
targets = mpc.get_tvp_template()
mpc.set_tvp_fun(lambda _: targets)
mpc.setup()

mpc.x0 = state = np.zeros((step.size1_in(0), 1))
mpc.set_initial_guess()
answer = {"version": do_mpc.__version__, "seconds": [], "inputs": [], "outputs": []}
for setpoints in problem["setpoints"]:
    targets["_tvp", :, "target"] = casadi.DM(setpoints)
    began = time.perf_counter()
    inputs = mpc.make_step(state)
    answer["seconds"].append(time.perf_counter() - began)
    assert mpc.solver_stats["success"]
    answer["inputs"].append(inputs.ravel().tolist())
    answer["outputs"].append(state.ravel()[problem["outputs"]].tolist())
    state = step(state, inputs).full()
path.write_text(json.dumps(answer))
