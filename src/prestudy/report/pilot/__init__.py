"""The figures of one fitted data set."""
