"""CSV and Parquet tables as people save them."""

from demur.tables.numbers import is_numeric, read_numbers
from demur.tables.reading import read_table
from demur.tables.table import Table, column_key

__all__ = ["Table", "column_key", "is_numeric", "read_numbers", "read_table"]
