"""Rows of a pydantic model as Parquet, typed by the model and not by the first rows."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel


def write_parquet(
    model: type[BaseModel], chunks: Iterable[list[dict[str, Any]]], path: Path
) -> None:
    import pyarrow
    import pyarrow.parquet

    schema = pyarrow.schema(_arrow_type(model))
    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for rows in chunks:
            writer.write_table(pyarrow.Table.from_pylist(rows, schema))


def _arrow_type(annotation: Any) -> Any:
    import pyarrow

    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):  # Only ever `X | None`, and any column may hold nulls.
        return _arrow_type(arguments[0])
    if origin is Literal:
        return pyarrow.string()
    if origin is list:
        return pyarrow.list_(_arrow_type(arguments[0]))
    if issubclass(annotation, BaseModel):
        fields = annotation.model_fields.items()
        return pyarrow.struct({name: _arrow_type(field.annotation) for name, field in fields})
    return {
        bool: pyarrow.bool_(),
        int: pyarrow.int64(),
        float: pyarrow.float64(),
        str: pyarrow.string(),
        datetime: pyarrow.timestamp("ms", "UTC"),
    }[annotation]
