"""Puts together the characters that a byte-level tokenizer has split across tokens."""

from __future__ import annotations

import codecs
import contextlib
import itertools
import re
from collections.abc import Iterable

PART_OF_NEXT = "⋯"

# Byte-level BPE's leftovers as Python spells them, and SentencePiece's byte fallback.
_BYTE = re.compile(r"\\x([89a-f][0-9a-f])|^<0x([0-9A-F]{2})>$")


def joined(tokens: Iterable[str]) -> list[str]:
    """A text for each token. A character stands on the token that completes it; stray bytes stay as they are."""
    texts: list[str] = []
    for are_pieces, group in itertools.groupby(tokens, lambda token: _BYTE.search(token) is not None):
        run = list(group)
        texts += _decoded(run) if are_pieces else run
    return texts


def _decoded(pieces: list[str]) -> list[str]:
    texts: list[str] = []
    while len(texts) < len(pieces):
        texts += _leading_characters(pieces[len(texts) :]) or [pieces[len(texts)]]
    return texts


def _leading_characters(pieces: list[str]) -> list[str]:
    """The texts of the fewest leading pieces that end on a whole character, if any do."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    texts: list[str] = []
    with contextlib.suppress(UnicodeDecodeError):
        for piece in pieces:
            text = decoder.decode(_bytes_of(piece))
            if not decoder.getstate()[0]:
                return [*texts, text]
            texts.append(text if text.strip() else text + PART_OF_NEXT)
    return []


def _bytes_of(piece: str) -> bytes:
    # "surrogateescape" turns U+DC80 to U+DCFF back into single bytes.
    def escaped(match: re.Match[str]) -> str:
        byte = int(match[1] or match[2], 16)
        return chr(byte if byte < 0x80 else 0xDC00 + byte)

    return _BYTE.sub(escaped, piece.encode("utf-8", "replace").decode()).encode("utf-8", "surrogateescape")
