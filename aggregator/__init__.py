"""The Parquet store, the DuckDB views over it, and reports. It knows no GPU and no Ray."""
