"""A stretch of rows as flat arrays, whether it came from Arrow or from Python objects."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch

Kind = Literal["integer", "float", "text", "other"]
_NO_VALUES = np.empty(0, np.int64)

# What has been worked out about stretches of a table's memory, by their place. A later pass need not read them again.
Tallies = dict[tuple[int, int], dict[object, Any]]


@dataclass
class Column:
    """Row i holds `values[offsets[i] : offsets[i + 1]]`. A scalar is a row of one value; text has no values."""

    kind: Kind
    depth: int  # 0 for scalars, 1 for sequences, 2 for sequences of sequences
    values: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray  # of the outermost sequence, not counting a leading dimension of one
    missing: np.ndarray  # for each row: whether it is None, or holds a None
    tally: dict[object, Any] = field(default_factory=dict)

    @property
    def extremes(self) -> tuple[Any, Any]:
        """The lowest and the highest value. There must be one."""
        if "extremes" not in self.tally:
            self.tally["extremes"] = self.values.min(), self.values.max()
        return self.tally["extremes"]

    @property
    def bookkeeping_bytes(self) -> int:
        return self.offsets.nbytes + self.lengths.nbytes + self.missing.nbytes

    def count_of(self, value: int) -> int:
        if value not in self.tally:
            may_hold_it = self.values.size and self.extremes[0] <= value <= self.extremes[1]
            self.tally[value] = int(np.count_nonzero(self.values == value)) if may_hold_it else 0
        return self.tally[value]

    def rows_holding(self, marked: np.ndarray) -> np.ndarray:
        """For each row, whether any of its values is marked."""
        return self.count_per_row(marked) > 0

    def count_per_row(self, marked: np.ndarray) -> np.ndarray:
        filled = self.offsets[:-1] < self.offsets[1:]
        counts = np.zeros(len(filled), np.int64)
        if filled.any():
            counts[filled] = np.add.reduceat(marked, self.offsets[:-1][filled], dtype=np.int32)
        return counts

    def last_per_row(self, marked: np.ndarray) -> np.ndarray:
        """The place in `values` of each row's last marked one, or -1."""
        places = np.concatenate([[-1], np.flatnonzero(marked)])
        last = places[np.searchsorted(places, self.offsets[1:]) - 1]
        return np.where(last >= self.offsets[:-1], last, -1)

    def row_of(self, place: int) -> int:
        return int(np.searchsorted(self.offsets, place, side="right")) - 1


@dataclass
class Chunk:
    rows: np.ndarray  # the dataset's own row numbers
    columns: dict[str, Column]


def from_arrow(array: Any, tallies: Tallies | None = None) -> Column:
    """Without copying the values, unless some are null."""
    if (column := _plain_numbers(array)) is None:
        return _any_arrow(array)
    if tallies is not None:  # An entry holds its values, so no other array can come to lie in their place.
        place = column.values.__array_interface__["data"][0], column.values.nbytes
        column.tally = tallies.setdefault(place, {"values": column.values})
    return column


def _plain_numbers(array: Any) -> Column | None:
    """The short way, for numbers or lists of them in which nothing is missing."""
    import pyarrow as pa

    is_list = type(array) in (pa.ListArray, pa.LargeListArray)
    flat = array.values if is_list else array
    if not isinstance(flat, pa.IntegerArray | pa.FloatingPointArray) or array.null_count or flat.null_count:
        return None
    kind: Kind = "integer" if isinstance(flat, pa.IntegerArray) else "float"
    values, rows = flat.to_numpy(), len(array)
    if not is_list:
        return Column(kind, 0, values, np.arange(rows + 1), np.zeros(rows, np.int64), np.zeros(rows, bool))
    places = array.offsets.to_numpy().astype(np.int64)
    lengths = places[1:] - places[:-1]
    return Column(kind, 1, values[places[0] : places[-1]], places - places[0], lengths, np.zeros(rows, bool))


def _any_arrow(array: Any) -> Column:
    import pyarrow as pa
    import pyarrow.compute as pc

    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    missing = array.is_null().to_numpy(zero_copy_only=False)
    offsets, depth, lengths = np.arange(len(array) + 1), 0, np.zeros(len(array), np.int64)
    while pa.types.is_list(array.type) or pa.types.is_large_list(array.type) or pa.types.is_fixed_size_list(array.type):
        sizes = pc.list_value_length(array).fill_null(0).to_numpy()
        offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])[offsets]
        if depth == 0 or (depth == 1 and (lengths == 1).all()):
            lengths = np.diff(offsets)
        array, depth = array.flatten(), depth + 1
    integer = pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)
    if not (integer or pa.types.is_floating(array.type)):
        kind: Kind = "text" if "string" in str(array.type)[:13] else "other"
        return Column(kind, depth, _NO_VALUES, np.zeros_like(offsets), lengths, missing)
    values = (array.fill_null(pa.scalar(0).cast(array.type)) if array.null_count else array).to_numpy(False)
    column = Column("integer" if integer else "float", depth, values, offsets, lengths, missing)
    if array.null_count and depth:
        column.missing = missing | column.rows_holding(array.is_null().to_numpy(zero_copy_only=False))
    return column


def from_values(cells: list[Any]) -> Column:
    arrays = [_as_array(cell) for cell in cells]
    present = [array for array in arrays if array is not None]
    missing = np.array([cell is None or _holds_none(cell) for cell in cells], bool)
    if any(_is_text(cell) for cell in cells):
        nan = np.array([isinstance(cell, float) and cell != cell for cell in cells])  # pandas' missing text
        depth = int(any(isinstance(cell, list | tuple) for cell in cells))
        return Column(
            "text", depth, _NO_VALUES, np.zeros(len(cells) + 1, int), np.zeros(len(cells), int), missing | nan
        )
    offsets = np.concatenate([[0], np.cumsum([0 if array is None else array.size for array in arrays])])
    lengths = np.array([0 if array is None else _length(array) for array in arrays])
    filled = [array.reshape(-1) for array in present if array.size]
    values = np.concatenate(filled) if filled else _NO_VALUES
    kind: Kind = "other" if not present else "float" if values.dtype.kind == "f" else "integer"
    return Column(kind, max((array.ndim for array in present), default=0), values, offsets, lengths, missing)


def _length(array: np.ndarray) -> int:
    return 0 if not array.ndim else array.shape[1] if array.ndim > 1 and len(array) == 1 else len(array)


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str) or (isinstance(cell, list | tuple) and bool(cell) and isinstance(cell[0], str))


def _holds_none(cell: Any) -> bool:
    return isinstance(cell, list) and any(value is None for value in cell)


def _as_array(cell: Any) -> np.ndarray | None:
    if isinstance(cell, torch.Tensor):
        cell = cell.detach()
        return (cell.float() if cell.is_floating_point() else cell).numpy()
    if not isinstance(cell, np.ndarray | list | tuple | numbers.Number | np.generic):
        return None
    try:
        array = np.asarray(cell)
    except (ValueError, TypeError):
        return None
    return array if array.dtype.kind in "iufb" else None
