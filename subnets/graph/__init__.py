"""Blocks wired by name, and the one rollout that runs them."""
