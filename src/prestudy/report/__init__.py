"""Figures, from the frames that they are handed."""
