"""The `calandria` command and its reports."""
