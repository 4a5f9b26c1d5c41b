"""Block keys, atomic Parquet files and provenance."""
