"""A report as a JSON document and back, checked against the type hints of its dataclasses."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

from hfdoctor_nb.exhibits import FieldView, Histogram
from hfdoctor_nb.findings import SCHEMA, RowsAtFault
from hfdoctor_nb.report import Report
from hfdoctor_nb.store.errors import ReportFileError

NOT_A_REPORT = "it is not an hfdoctor report"

_ITEM_BYTES = {"int64": 8, "float32": 4, "uint8": 1}
_MAX_DIMENSIONS = 32  # NumPy's own limit
_MAX_EMPTY_EXTENT = 2**20
_NON_FINITE = ("nan", "inf", "-inf")  # JSON has no such numbers
_KIND_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false", bytes: "a tensor"}


def to_document(report: Report, store_values: Callable[[FieldView], str]) -> dict[str, Any]:
    """`store_values` puts a field's values somewhere and returns the string that stands for them."""

    def encode(value: Any) -> Any:
        if type(value) in (str, int):
            return value
        if dataclasses.is_dataclass(value):
            members = {member.name: encode(getattr(value, member.name)) for member in dataclasses.fields(value)}
            if isinstance(value, FieldView) and value.data is not None:
                members["data"] = store_values(value)
            return members
        if isinstance(value, dict):
            return {str(key): item if type(item) is str else encode(item) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [encode(item) for item in value]
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)
        return encode(value.item()) if hasattr(value, "item") else value  # NumPy's scalars

    return {"schema": SCHEMA, **encode(report)}


def from_document(document: object, fetch_values: Callable[[str], bytes | None]) -> Report:
    """Unknown keys are passed over, since a schema may gain keys. `fetch_values` undoes `store_values`."""
    if not isinstance(document, dict) or type(document.get("schema")) is not int or document["schema"] < 1:
        raise ReportFileError(NOT_A_REPORT)
    if document["schema"] > SCHEMA:
        raise ReportFileError(
            f"it has schema {document['schema']} and this hfdoctor reads schema {SCHEMA}; "
            "a newer hfdoctor is needed (pip install -U hfdoctor)"
        )
    if "findings" not in document:
        raise ReportFileError(NOT_A_REPORT)
    return _Decoder(fetch_values).decode(Report, document, "report")


@dataclasses.dataclass(frozen=True)
class _Decoder:
    fetch_values: Callable[[str], bytes | None]

    def decode(self, hint: Any, value: Any, place: str) -> Any:
        origin, arguments = _take_apart(hint)
        if origin is None:
            return self._record(hint, value, place) if hint in _RECORDS else self._scalar(hint, value, place)
        if origin is Literal:
            _require(value in arguments, place, f"should be one of {', '.join(arguments)}")
            return value
        if origin is tuple:
            _require(isinstance(value, list), place, "should be a list")
            hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
            _require(len(hints) == len(value), place, f"should have {len(hints)} items")
            return tuple(self.decode(hints[index], item, f"{place}[{index}]") for index, item in enumerate(value))
        if origin is dict:
            _require(isinstance(value, dict), place, "should be an object")
            return {
                _key(arguments[0], key, place): self.decode(arguments[1], item, f"an entry of {place}")
                for key, item in value.items()
            }
        return self._union(arguments, value, place)

    def _union(self, choices: tuple[Any, ...], value: Any, place: str) -> Any:
        if value is None and types.NoneType in choices:
            return None
        *others, last = (choice for choice in choices if choice is not types.NoneType)
        for choice in others:
            try:
                return self.decode(choice, value, place)
            except ReportFileError:
                continue
        return self.decode(last, value, place)

    def _record(self, cls: Any, value: Any, place: str) -> Any:
        _require(isinstance(value, dict), place, "should be an object")
        members = {}
        for name, hint, required in _RECORDS[cls]:
            if name in value:
                members[name] = self.decode(hint, value[name], f"{place}.{name}")
            else:
                _require(not required, place, f"has no {name}")
        record = cls(**members)
        _check_shapes(record, place)
        return record

    def _scalar(self, kind: type, value: Any, place: str) -> Any:
        if kind is bytes and isinstance(value, str):
            data = self.fetch_values(value)
            _require(data is not None, place, "is missing or unreadable")
            return data
        if kind is float and value in _NON_FINITE:
            return float(value)
        fits = type(value) is kind or (kind is float and type(value) is int)
        _require(fits, place, f"should be {_KIND_NAMES[kind]}")
        _require(type(value) is not int or abs(value) < 2**64, place, "is too large a number")
        return value


@functools.cache
def _take_apart(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return typing.get_origin(hint), typing.get_args(hint)


def _records_within(hint: Any) -> dict[type, list[tuple[str, Any, bool]]]:
    """For each dataclass reachable from `hint`: its members' names, their hints, and whether they are required."""
    records = {}
    inner = list(typing.get_args(hint))
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        inner = list(hints.values())
        records[hint] = [
            (member.name, hints[member.name], member.default is member.default_factory is dataclasses.MISSING)
            for member in dataclasses.fields(hint)
        ]
    for part in inner:
        records |= _records_within(part)
    return records


_RECORDS = _records_within(Report)


def _key(kind: type, key: str, place: str) -> int | str:
    if kind is str:
        return key
    _require(re.fullmatch(r"-?[0-9]{1,20}", key), place, "should have whole numbers as keys")
    return int(key)


def _check_shapes(record: object, place: str) -> None:
    if isinstance(record, Histogram):
        _require(len(record.lows) == len(record.highs) == len(record.counts), place, "has lists of unequal length")
    if isinstance(record, RowsAtFault):
        sizes = {len(record.positions), len(record.values), len(record.counts)}
        _require(sizes in ({0}, {len(record.rows)}), place, "has lists of unequal length")
    if not isinstance(record, FieldView):
        return
    for shape in (record.shape, record.stored_shape):
        _require(len(shape) <= _MAX_DIMENSIONS and min(shape, default=0) >= 0, place, "has an impossible shape")
    if record.data is None:
        return
    shape = record.stored_shape
    _require(record.stored_as, place, "has values of no stated type")
    expected = math.prod(shape) * _ITEM_BYTES[str(record.stored_as)]
    _require(len(record.data) == expected, place, f"has {len(record.data):,} bytes, which do not fill shape {shape}")
    # An empty tensor could claim a billion rows at no cost in file size, and a view would walk through them.
    _require(expected or math.prod(filter(None, shape)) <= _MAX_EMPTY_EXTENT, place, "has an impossible shape")
    _require(record.kind != "image" or (len(shape) == 4 and shape[3] == 3), place, "is not a stack of RGB images")


def _require(condition: object, place: str, complaint: str) -> None:
    if not condition:
        raise ReportFileError(f"it is damaged: {place} {complaint}")
