"""The same problem with every predicted row as a variable, solved by IPOPT. Slower, and suits unstable plants."""

import casadi
import numpy as np

from ...subnets.arrays import Floats
from ..dynamics import Dynamics
from ..problem import Plan, Problem, Situation


class Ipopt:
    def __init__(self, dynamics: Dynamics, problem: Problem) -> None:
        self._problem, self._dynamics = problem, dynamics
        graph, rows, count = dynamics.graph, problem.rows, len(problem.low)
        self._spreads = np.tile(dynamics.system.spreads(graph.row), rows)
        self._soft = np.flatnonzero(np.isfinite(problem.low) | np.isfinite(problem.high)).tolist()

        def symbols(*sizes: int) -> list[casadi.SX]:
            return [casadi.SX.sym(f"v{i}", size) for i, size in enumerate(sizes)]

        x, scaled, slack = unknown = symbols(problem.size, len(self._spreads), len(self._soft))
        known = symbols(len(graph.line), len(self._spreads), (problem.memory + rows) * len(graph.inputs), count, count)
        line, offsets, held, targets, gains = known
        inputs = held + casadi.sparsify(casadi.DM(self._effect(held.numel()))) @ x
        predicted, gaps, n = scaled * self._spreads, [], len(graph.row)
        for t in range(rows):
            row, taps = predicted[t * n : (t + 1) * n], inputs[problem.exogenous[t].tolist()]
            gaps.append(dynamics.step(line=line, exogenous=taps, offset=offsets[t * n : (t + 1) * n])["row"] - row)
            line = casadi.vertcat(row, line)[dynamics.system.program.shift.tolist(), 0]
        outputs = predicted[(np.arange(rows)[:, None] * n + problem.cv).ravel().tolist()]
        excess = casadi.SX(count, 1)
        excess[self._soft, 0] = slack / problem.excess_gains[self._soft]
        nlp = {
            "x": casadi.vertcat(*unknown),
            "p": casadi.vertcat(*known),
            "f": sum(map(casadi.sumsqr, problem.residuals(x, outputs, excess, targets, gains))),
            "g": casadi.vertcat(
                casadi.vertcat(*gaps) / self._spreads,
                casadi.sparsify(casadi.DM(problem.difference)) @ x,
                (outputs - excess)[self._soft, 0],
            ),
        }
        quiet = {"print_time": False, "show_eval_warnings": False, "ipopt.print_level": 0, "ipopt.sb": "yes"}
        self._solver = casadi.nlpsol("plan", "ipopt", nlp, quiet | {"ipopt.bound_relax_factor": 0, "ipopt.tol": 1e-9})

    def _effect(self, size: int) -> Floats:
        """Of each decision on the flat table of inputs."""
        empty = np.zeros(0)
        nothing = Situation(empty, empty, np.zeros(size).reshape(-1, len(self._dynamics.graph.inputs)), empty)
        return np.column_stack([self._problem.inputs(nothing, unit).ravel() for unit in np.eye(self._problem.size)])

    def reset(self) -> None:
        """It keeps nothing from one solve to the next."""

    def solve(self, situation: Situation, x: Floats, bounds: Floats) -> Plan:
        problem, (low, high) = self._problem, bounds
        taps = problem.inputs(situation, x).take(problem.exogenous[0])
        present = self._dynamics.step(line=situation.line, exogenous=taps, offset=situation.offsets[0])["row"]
        rows = np.tile(present.full().ravel(), problem.rows)
        free, closed = np.full(len(rows) + len(self._soft), np.inf), np.zeros(len(rows))
        result = self._solver(
            x0=np.r_[x, rows / self._spreads, np.zeros(len(self._soft))],
            p=np.concatenate([np.ravel(part) for part in (*situation[:3], *problem.tracking(situation))]),
            lbx=np.r_[low, -free],
            ubx=np.r_[high, free],
            lbg=np.r_[closed, -problem.max_move, problem.low[self._soft]],
            ubg=np.r_[closed, problem.max_move, problem.high[self._soft]],
        )
        stats = self._solver.stats()
        if stats["success"]:
            x, scaled, _ = np.split(result["x"].full().ravel(), [len(x), len(x) + len(rows)])
            rows = scaled * self._spreads
        return Plan(
            x,
            rows.reshape(problem.rows, -1)[:, problem.cv].ravel(),
            "ok" if stats["success"] else "solver failed",
            stats["iter_count"],
        )
