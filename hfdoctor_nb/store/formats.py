"""The two forms of a saved report. Each holds the whole report, and reading either runs no code.

- safetensors: the JSON document is the metadata entry "hfdoctor", and a field's `data` names a tensor.
- JSON: the document alone, and a field's `data` is base64.
"""

from __future__ import annotations

import base64
import json
import re
from typing import Any

from hfdoctor_nb.exhibits import FieldView
from hfdoctor_nb.report import Report
from hfdoctor_nb.store.document import NOT_A_REPORT, from_document, to_document
from hfdoctor_nb.store.errors import ReportFileError

_METADATA_KEY = "hfdoctor"
_LENGTH_BYTES = 8  # safetensors starts with the length of its JSON header
_TRUNCATED = "it is cut short; copy or save it again"
_HEADER_START = b'{"__metadata__":{"hfdoctor":'


def to_safetensors(report: Report) -> bytes:
    import numpy
    import safetensors.numpy

    tensors: dict[str, Any] = {}

    def store(field: FieldView) -> str:
        name = f"tensor{len(tensors)}"
        tensors[name] = field.array()
        return name

    document = json.dumps(to_document(report, store), separators=(",", ":"))
    # Given metadata and no tensor, old releases of safetensors write a header that is not valid JSON.
    return safetensors.numpy.save(tensors or {"placeholder": numpy.zeros(1)}, metadata={_METADATA_KEY: document})


def to_json(report: Report) -> bytes:
    document = to_document(report, lambda field: base64.b64encode(field.data or b"").decode())
    return (json.dumps(document, indent=1) + "\n").encode()


def from_bytes(data: bytes) -> Report:
    """Tells the form by the content, since files get renamed."""
    if not data.strip():
        raise ReportFileError("it is empty")
    if data[4 : _LENGTH_BYTES + 1] == b"\0\0\0\0{":
        return _from_safetensors(data)
    text = data.decode(json.detect_encoding(data), "replace").strip()
    if text.startswith("{"):
        return _from_json(text)
    raise ReportFileError(_what_it_is_instead(text))


def _from_safetensors(data: bytes) -> Report:
    import safetensors

    header_end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    if header_end > len(data):
        ours = _HEADER_START.startswith(data[_LENGTH_BYTES : _LENGTH_BYTES + len(_HEADER_START)])
        raise ReportFileError(_TRUNCATED if ours else NOT_A_REPORT)
    try:
        # The library gives the metadata only for a path, and a second look at a path might find another file.
        document = json.loads(json.loads(data[_LENGTH_BYTES:header_end])["__metadata__"][_METADATA_KEY])
    except (KeyError, TypeError):
        raise ReportFileError(f"{NOT_A_REPORT}, but some other safetensors file") from None
    except (ValueError, RecursionError):
        raise ReportFileError("it is damaged: its header is not valid JSON") from None
    try:
        tensors = {name: bytes(tensor["data"]) for name, tensor in safetensors.deserialize(data)}
    except safetensors.SafetensorError:
        raise ReportFileError("its tensors are cut short or damaged; copy or save it again") from None
    return from_document(document, lambda name: tensors.pop(name, None))


def _from_json(text: str) -> Report:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if not (isinstance(error, json.JSONDecodeError) and re.match(r'\{\s*"schema"', text)):
            raise ReportFileError(_what_it_is_instead(text)) from None
        if error.pos >= len(text) or not text.endswith("}"):
            raise ReportFileError(_TRUNCATED) from None
        raise ReportFileError(f"it is damaged: line {error.lineno} is not valid JSON") from None
    return from_document(document, _from_base64)


def _from_base64(text: str) -> bytes | None:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        return None


def _what_it_is_instead(text: str) -> str:
    if text[:15].lower().startswith(("<!doctype html", "<html")):
        return "it is a web page; open it in a browser"
    if "Traceback (most recent call last)" in text or "Assertion `" in text:
        return f"{NOT_A_REPORT}; for a log, use `hfdoctor explain`"
    return NOT_A_REPORT
