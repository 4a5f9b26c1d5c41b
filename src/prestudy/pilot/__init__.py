"""From a user's file to its fit, and to a study like it."""
