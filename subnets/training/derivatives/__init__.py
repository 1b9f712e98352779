"""The normal equations of a free run, in the ways that suit graphs of each size."""
