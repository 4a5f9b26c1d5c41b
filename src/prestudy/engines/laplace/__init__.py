"""The posterior by importance sampling from a Laplace-type approximation."""
