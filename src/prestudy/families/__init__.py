"""The distributions of a response, and their links: one module each."""
