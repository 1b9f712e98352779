"""The peers' side of control_speed.py: do-mpc, CasADi with fatrop, and acados, each in its own environment."""

import json
import operator
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import casadi
import numpy as np

Step = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the state and the setpoints to the inputs."""
OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{"div": operator.truediv, "tanh": lambda x: x.tanh(), "sq": lambda x: x * x, "twice": lambda x: 2 * x},
}

warnings.filterwarnings("ignore")
path = Path(sys.argv[1])
job = json.loads(path.read_text())
N, size, bounds = job["horizon"], job["states"], np.array(job["bounds"])
outputs, before, (low, high) = job["outputs"], job["before"], np.array(job["limits"])
limited = np.flatnonzero(np.isfinite(low) | np.isfinite(high))


def model() -> casadi.Function:
    """From a list of instructions, since acados brings another release of CasADi."""
    symbols, work, results = [casadi.SX.sym("x", size), casadi.SX.sym("u", len(bounds))], {}, [0] * size
    for name, target, sources in job["instructions"]:
        if name == "output":
            results[target[1]] = work[sources[0]]
        elif name == "input":
            work[target[0]] = symbols[sources[0]][sources[1]]
        else:
            work[target[0]] = casadi.SX(sources) if name == "const" else OPERATIONS[name](*map(work.get, sources))
    return casadi.Function("f", symbols, [casadi.vertcat(*results)])


def do_mpc_step(f: casadi.Function) -> Step:
    import do_mpc

    plant = do_mpc.model.Model("discrete", "SX")
    x, u = plant.set_variable("_x", "x", (size, 1)), plant.set_variable("_u", "u", (len(bounds), 1))
    plant.set_variable("_tvp", "target", (len(outputs), 1))
    plant.set_rhs("x", f(x, u))
    plant.setup()
    mpc = do_mpc.controller.MPC(plant)
    mpc.settings.n_horizon, mpc.settings.t_step, mpc.settings.store_full_solution = N, 10, False
    mpc.settings.use_terminal_bounds = True
    mpc.settings.supress_ipopt_output()
    error = casadi.sumsqr(plant.x["x"][outputs] - plant.tvp["target"])
    mpc.set_objective(mterm=error, lterm=error)
    mpc.set_rterm(u=np.ones(len(bounds)))
    mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = -bounds, bounds
    mpc.bounds["lower", "_x", "x"], mpc.bounds["upper", "_x", "x"] = low, high
    targets, last = mpc.get_tvp_template(), []
    mpc.set_tvp_fun(lambda _: targets)
    mpc.setup()
    mpc.x0 = np.zeros((size, 1))
    mpc.set_initial_guess()

    def step(state: np.ndarray, setpoints: np.ndarray) -> np.ndarray:
        if last != list(setpoints):
            targets["_tvp", :, "target"], last[:] = casadi.DM(setpoints), setpoints
        inputs = mpc.make_step(state[:, None])
        assert mpc.solver_stats["success"]
        return inputs.ravel()

    return step


def fatrop_step(f: casadi.Function) -> Step:
    """Multiple shooting in stages, started from the last plan moved up by one."""
    xs, us = ([casadi.SX.sym(name, n) for _ in range(N + 1)] for name, n in (("x", size), ("u", len(bounds))))
    start, target = casadi.SX.sym("start", size), casadi.SX.sym("target", len(outputs))
    cost = sum(casadi.sumsqr(xs[k + 1][outputs] - target) + casadi.sumsqr(us[k] - xs[k][before]) for k in range(N))
    gaps = [xs[k + 1] - f(xs[k], us[k]) for k in range(N)]
    variables, width = (
        casadi.vertcat(*(v for pair in zip(xs, us, strict=True) for v in pair))[: -len(bounds)],
        size + len(bounds),
    )
    nlp = {
        "x": variables,
        "p": casadi.vertcat(start, target),
        "f": cost,
        "g": casadi.vertcat(gaps[0], xs[0] - start, *gaps[1:]),
    }
    options = {"print_level": 0, "tol": 1e-6, **job["options"]}
    layout = {"structure_detection": "auto", "equality": [True] * (size * (N + 1)), "print_time": False}
    solver = casadi.nlpsol("mpc", "fatrop", nlp, layout | {"fatrop": options})
    least, most = (np.tile(np.r_[a, b], N + 1)[: -len(bounds)] for a, b in ((low, -bounds), (high, bounds)))
    least[:size], most[:size], guess = -np.inf, np.inf, np.zeros(len(least))

    def step(state: np.ndarray, setpoints: np.ndarray) -> np.ndarray:
        plan = solver(x0=guess, p=np.r_[state, setpoints], lbx=least, ubx=most, lbg=0, ubg=0)["x"].full().ravel()
        assert solver.stats()["success"]
        guess[:] = np.r_[plan[width:], plan[-width:]]
        return plan[size:width]

    return step


def acados_step(f: casadi.Function) -> Step:
    """Gauss–Newton SQP in generated C. It keeps its last plan, and moving that up would cost more than it saves."""
    from acados.acados_template import AcadosOcp, AcadosOcpSolver

    ocp, m, p = AcadosOcp(), len(bounds), len(outputs)
    ocp.model.name, ocp.model.x, ocp.model.u = "plant", casadi.SX.sym("x", size), casadi.SX.sym("u", m)
    ocp.model.disc_dyn_expr, ocp.dims.N = f(ocp.model.x, ocp.model.u), N
    cost, limits, options = ocp.cost, ocp.constraints, ocp.solver_options
    cost.Vx, cost.Vu = np.vstack([np.eye(size)[outputs], -np.eye(size)[before]]), np.eye(p + m, m, -p)
    cost.W, cost.yref, cost.Vx_e, cost.W_e, cost.yref_e = (
        np.eye(p + m),
        np.zeros(p + m),
        cost.Vx[:p],
        np.eye(p),
        np.zeros(p),
    )
    limits.lbu, limits.ubu, limits.idxbu, limits.x0 = -bounds, bounds, np.arange(m), np.zeros(size)
    if len(limited):
        limits.idxbx = limits.idxbx_e = limited
        limits.lbx = limits.lbx_e = np.maximum(low[limited], -100)
        limits.ubx = limits.ubx_e = np.minimum(high[limited], 100)
    options.integrator_type, options.hessian_approx, options.tf, options.tol = "DISCRETE", "GAUSS_NEWTON", N, 1e-4
    options.qp_solver_iter_max = 1000
    for name, value in job["options"].items():
        setattr(options, name, value)
    solver, last = AcadosOcpSolver(ocp), []

    def step(state: np.ndarray, setpoints: np.ndarray) -> np.ndarray:
        if last != list(setpoints):
            for k in range(N + 1):
                solver.cost_set(k, "yref", np.r_[setpoints, np.zeros(m * (k < N))])
            last[:] = setpoints
        solver.set(0, "lbx", state)
        solver.set(0, "ubx", state)
        assert solver.solve() == 0
        return solver.get(0, "u")

    return step


f, began = model(), time.perf_counter()
step = {"do-mpc": do_mpc_step, "fatrop": fatrop_step, "acados": acados_step}[job["peer"]](f)
answer, state = {"build": time.perf_counter() - began, "seconds": [], "inputs": [], "outputs": []}, np.zeros(size)
try:
    for setpoints in np.array(job["setpoints"]):
        began = time.perf_counter()
        inputs = step(state, setpoints)
        answer["seconds"].append(time.perf_counter() - began)
        answer["inputs"].append(inputs.tolist())
        answer["outputs"].append(state[outputs].tolist())
        state = f(state, inputs).full().ravel()
except AssertionError:
    answer = {}
path.write_text(json.dumps(answer))
