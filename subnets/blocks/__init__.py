"""The block kinds, one to a file."""
