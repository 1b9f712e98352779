"""Simulated fermentations, and a generated table of batches. docs/plants.md says which numbers are published."""
