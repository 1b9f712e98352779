"""The evaporator study behind `calandria demo`."""
