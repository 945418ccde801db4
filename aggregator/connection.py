"""Opens DuckDB as fleetbench needs it."""

import contextlib
from collections.abc import Iterator

import duckdb


def connect(scratch: str) -> duckdb.DuckDBPyConnection:
    """DuckDB spills to `scratch`, since the working folder may be read-only."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "temp_directory": scratch,
            # A checkpoint would repack the largest tables, on one thread.
            "checkpoint_threshold": "1TB",
            "memory_limit": "1900MB",
            # Each thread keeps its own partial aggregates, so more cost memory and gain little.
            "threads": 2,
        }
    )
    return connection.execute(
        """SET TimeZone = 'UTC'; SET enable_progress_bar = false;
           SET parquet_metadata_cache = true; SET dynamic_or_filter_threshold = 2000"""
    )


@contextlib.contextmanager
def keep_ctrl_c() -> Iterator[None]:
    """DuckDB turns Ctrl-C into a RuntimeError, which a caller might catch and ignore."""
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise
