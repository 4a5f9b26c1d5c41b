"""Users' own data files, read into clean frames."""
