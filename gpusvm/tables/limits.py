"""The largest table that is read."""

from pathlib import Path

MOST_BYTES = 2**29  # of text once unzipped, or of a workbook's sheets
MOST_CELLS, MOST_COLUMNS = 100_000_000, 100_000


def check_bytes(path: Path, n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise ValueError(
            f"{path} holds more than {MOST_BYTES >> 20} MiB, which is the limit. "
            "Use fewer rows, or save it as Parquet."
        )


def check_shape(path: Path, n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MOST_CELLS or n_columns > MOST_COLUMNS:
        raise ValueError(
            f"{path} has {n_rows:,} rows of {n_columns:,} columns. The limits are "
            f"{MOST_CELLS:,} cells and {MOST_COLUMNS:,} columns."
        )
