"""The job that makes a run's tables from its blocks."""
