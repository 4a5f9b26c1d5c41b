"""Power, width and recovery, from stored estimates alone."""
