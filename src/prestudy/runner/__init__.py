"""The plan of a run, its jobs, and the two ways to run them."""
