"""A model in CasADi."""
