"""From a pilot's data to its fit, its figures and a study like it."""
