"""Bad readings in the logs of a fit."""
