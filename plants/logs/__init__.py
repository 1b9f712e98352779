"""Reading logs as they are exported, and preparing them for a fit."""
