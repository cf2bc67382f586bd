"""Running on a Ray cluster: each node hosts the same pool of workers that a local run has."""
