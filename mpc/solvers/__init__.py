"""Two solvers of the one control problem."""
