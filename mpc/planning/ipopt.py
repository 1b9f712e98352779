"""The problem with every predicted row as a variable, solved by IPOPT. It suits unstable plants and steady states."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import casadi
import numpy as np

from ...subnets.arrays import Floats
from ..estimation.estimator import StateEstimate
from ..events import EventKind
from ..lowered.dynamics import Dynamics
from .problem import Parameters, Plan, Problem

_SHARE = 1 / 3  # of the time budget, for one solve
_OPTIONS = {"print_level": 0, "sb": "yes", "bound_relax_factor": 0, "tol": 1e-9, "max_iter": 300}
_COSTS = ("targets", "gains", "prices", "excess_gains", "rests", "rest_gains", "input_prices", "move_gains")


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Python's signal handlers wait until the end. CasADi swallows what they raise, such as a Ctrl-C."""
    numbers = signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    handlers, caught = {number: own for number in numbers if callable(own := signal.getsignal(number))}, []
    try:
        for number in handlers:
            signal.signal(number, lambda *arguments: caught.append(arguments))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in caught:
            handlers[number](number, frame)


class Ipopt:
    def __init__(self, dynamics: Dynamics, problem: Problem, budget: float) -> None:
        self._problem, self._dynamics, self._seconds = problem, dynamics, _SHARE * budget
        graph, rows, n = dynamics.graph, problem.rows, len(dynamics.graph.row)
        self._spreads, count = np.tile(problem.spreads, rows), problem.reach.size
        self._soft = np.flatnonzero(problem.reach).tolist()
        self._scale = np.tile(problem.scale, rows)[self._soft]

        def symbols(*sizes: int) -> list[casadi.SX]:
            return [casadi.SX.sym(f"v{i}", size) for i, size in enumerate(sizes)]

        x, scaled, slack = unknown = symbols(problem.size, len(self._spreads), len(self._soft))
        line, offsets, held = known = symbols(len(graph.line), rows * n, (problem.memory + rows) * len(graph.inputs))
        parameters = Parameters(*symbols(*[count] * 6, *[problem.size] * 7))
        inputs = held + casadi.sparsify(casadi.DM(self._effect(held.numel()))) @ x
        predicted, gaps = scaled * self._spreads, []
        if problem.is_steady:
            line = predicted[[graph.row.index(tap.signal) for tap in graph.line], 0]
        for t in range(rows):
            row, taps = predicted[t * n : (t + 1) * n], inputs[problem.exogenous[t].tolist()]
            gaps.append(dynamics.step(line=line, exogenous=taps, offset=offsets[t * n : (t + 1) * n])["row"] - row)
            line = casadi.vertcat(row, line)[dynamics.system.program.shift.tolist(), 0]
        outputs = predicted[(np.arange(rows)[:, None] * n + problem.outputs).ravel().tolist()]
        excess = casadi.SX(count, 1)
        excess[self._soft, 0] = slack / parameters.excess_gains[self._soft]
        nlp = {
            "x": casadi.vertcat(*unknown),
            "p": casadi.vertcat(*known, *(getattr(parameters, name) for name in _COSTS)),
            "f": problem.costs(parameters, x, outputs, excess)[0],
            "g": casadi.vertcat(
                casadi.vertcat(*gaps) / self._spreads,
                casadi.sparsify(casadi.DM(problem.difference)) @ x,
                (outputs - excess)[self._soft, 0] / self._scale,
            ),
        }
        quiet = {"print_time": False, "show_eval_warnings": False, "calc_lam_p": False}
        self._solver = casadi.nlpsol(
            "plan", "ipopt", nlp, quiet | {"ipopt": _OPTIONS | {"max_wall_time": self._seconds}}
        )

    def _effect(self, size: int) -> Floats:
        """Of each decision on the flat table of inputs."""
        empty = np.zeros(0)
        nothing = StateEstimate(empty, empty, np.zeros(size).reshape(-1, len(self._dynamics.graph.inputs)))
        return np.column_stack([self._problem.inputs(nothing, unit).ravel() for unit in np.eye(self._problem.size)])

    def reset(self) -> None:
        """It keeps nothing from one solve to the next."""

    @_signals_deferred()
    def solve(self, estimate: StateEstimate, deadline: float, parameters: Parameters, x: Floats) -> Plan:
        problem = self._problem
        taps = problem.inputs(estimate, x).take(problem.exogenous[0])
        present = self._dynamics.step(line=estimate.line, exogenous=taps, offset=estimate.offsets[0])["row"].full()
        unsolved = Plan(x, np.tile(present.ravel()[problem.outputs], problem.rows), EventKind.OUT_OF_TIME, 0)
        if time.perf_counter() + self._seconds > deadline:
            return unsolved
        known = np.concatenate([*map(np.ravel, estimate), *(getattr(parameters, name) for name in _COSTS)])
        if not np.isfinite(present.sum() + known.sum()):
            return unsolved._replace(failure=EventKind.NOT_FINITE)
        rows = np.tile(present.ravel(), problem.rows)
        free, closed = np.full(len(rows) + len(self._soft), np.inf), np.zeros(len(rows))
        # A move limit that the bounds repeat would leave the constraints dependent.
        most = np.where(np.arange(len(x)) < len(problem.mv), np.inf, parameters.max_move + 1e-9)
        result = self._solver(
            x0=np.r_[x, rows / self._spreads, np.zeros(len(self._soft))],
            p=known,
            lbx=np.r_[parameters.least, -free],
            ubx=np.r_[parameters.most, free],
            lbg=np.r_[closed, -most, parameters.low[self._soft] / self._scale],
            ubg=np.r_[closed, most, parameters.high[self._soft] / self._scale],
        )
        stats = self._solver.stats()
        if not stats["success"]:
            failure = EventKind.OUT_OF_TIME if "Time" in stats["return_status"] else EventKind.FAILED
            return unsolved._replace(failure=failure, iterations=stats["iter_count"])
        x, scaled, _ = np.split(result["x"].full().ravel(), [len(x), len(x) + len(rows)])
        outputs = (scaled * self._spreads).reshape(problem.rows, -1)[:, problem.outputs].ravel()
        return Plan(x, outputs, None, stats["iter_count"], result["lam_g"].full().ravel()[: len(rows)] / self._spreads)
