"""The control problem, its solvers, and the steady-state target."""
