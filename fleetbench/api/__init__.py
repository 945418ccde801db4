"""The Python API, which joins the agent to the aggregator. `fleetbench.__all__` lists its names."""
