"""How far a model can be trusted: its intervals, its parameters' errors, and the region that it has seen."""
