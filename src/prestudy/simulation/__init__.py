"""Design rows, then a response."""
