"""Controllers run against simulated plants."""
