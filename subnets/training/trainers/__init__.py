"""The minimisers."""
