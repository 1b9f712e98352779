"""The state of the plant, from the trusted readings."""
