"""The validated, immutable study, and its cells."""
