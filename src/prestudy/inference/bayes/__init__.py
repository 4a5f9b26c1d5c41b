"""Bayes factors of the simple tests, and their simulated trajectories."""
