"""Intervals, tests and Bayes factors, from what an engine returns."""
