"""Formulas, families, priors, model matrices and parameter names."""
