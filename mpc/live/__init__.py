"""A controller or a soft sensor beside a real plant: its clock, its saved state, and rows of text."""
