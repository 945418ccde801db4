"""Defaults that the API applies and the CLI's help quotes."""

STORE = "fleetbench-results"
MAX_AGE = "7d"
