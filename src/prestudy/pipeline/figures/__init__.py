"""The job that makes a run's figures and report from its tables."""
