"""Turns a log, however it was saved and however large, into bounded windows of plain text."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import BinaryIO

BLOCK_BYTES = 2**20
# Each window repeats this much of the one before, so that an error and its traceback are seen together.
OVERLAP_CHARS = 2**16

_COLOUR = re.compile(r"\x1b\[[0-?]*[@-~]")
_JSON_LINE = re.compile(r'^[ \t,\[]*[{"].*', re.MULTILINE)
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*(?:"|\\?$)')
_NOT_TEXT = {
    rb"\x1f\x8b": "it is compressed; try `zcat LOG | hfdoctor explain`",
    rb"PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d1AY": "it is an archive or a document; give the log as plain text",
    rb"\x89PNG|\xff\xd8\xff|%PDF-": "it is a picture or a PDF; give the log as plain text",
    rb'(?s).{8}\{"__metadata__":\{"hfdoctor"|\{\s*"schema": ?\d+,\s*"findings"': "it is a report; use `hfdoctor show`",
}


class NotALogError(ValueError):
    """The input is not text. The message says what it is, and what to do."""


class LogReader:
    def __init__(self, stream: BinaryIO) -> None:
        self.bytes_read = 0
        self._stream = stream

    def windows(self) -> Iterator[str]:
        """Overlapping stretches of the log, with no colour codes and with "\\n" for every kind of line end."""
        overlap = ""
        for text in self._whole_lines():
            window = overlap + _plain(text)
            yield window
            overlap = window[-OVERLAP_CHARS:]
            if len(window) > OVERLAP_CHARS:
                overlap = overlap.partition("\n")[2] or overlap

    def _whole_lines(self) -> Iterator[str]:
        """A line longer than a block is cut at a space, which no colour code or number holds."""
        rest = ""
        for text in self._decoded():
            if len(text := rest + text) < OVERLAP_CHARS:
                rest = text
                continue
            end = text.rfind("\n") + 1 or text.rfind("\r") + 1 or text.rfind(" ") + 1 or len(text)
            yield text[:end]
            rest = text[end:]
        yield rest

    def _decoded(self) -> Iterator[str]:
        decoder = None
        for block in self._blocks():
            if decoder is None:
                _refuse_non_text(block)
                decoder = codecs.getincrementaldecoder(_encoding(block))("replace")
            yield decoder.decode(block)

    def _blocks(self) -> Iterator[bytes]:
        # A buffered `read` would swallow a terminal's Ctrl-D and wait for another.
        read = getattr(self._stream, "read1", self._stream.read)
        block = bytearray()
        while data := read(BLOCK_BYTES - len(block)):
            self.bytes_read += len(data)
            block += data
            if len(block) >= BLOCK_BYTES:
                yield bytes(block)
                block.clear()
        yield bytes(block)


def unwrap_json(window: str) -> str:
    """Notebooks, Kaggle and Docker keep output as JSON strings. Lines of JSON give way to the text that they hold."""
    if '\\n"' not in window and "\\u001b" not in window:
        return window
    return _plain(_JSON_LINE.sub(lambda line: "\n".join(_strings_in(line[0])), window))


def _strings_in(line: str) -> Iterator[str]:
    for literal in _JSON_STRING.findall(line):
        if " " in literal:  # Keys and time stamps have none.
            try:
                yield json.loads(literal, strict=False)
            except ValueError:
                yield literal[1:]


def _plain(text: str) -> str:
    # NULs are left by UTF-16 that was appended to UTF-8, as PowerShell's `>>` does.
    text = text.replace("\0", "").replace("\xa0", " ")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _COLOUR.sub("", text) if "\x1b" in text else text


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = start[0:4096:2], start[1:4096:2]
    for high, low, name in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) / 2 and low.count(0) < len(low) / 8:
            return name
    return "utf-8-sig"


def _refuse_non_text(start: bytes) -> None:
    for signature, complaint in _NOT_TEXT.items():
        if re.match(signature, start):
            raise NotALogError(complaint)
