"""Makes text from a user's data safe to print: nothing in it can move the cursor or reorder its neighbours."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

MAX_TOKEN_LENGTH = 40

# Controls other than tab and newline, line separators, bidi embeddings, overrides and isolates, lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def block(text: str, limit: int = 20_000) -> str:
    """`text` cut to `limit` characters, keeping its lines, with unsafe characters spelled out as escapes."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return _UNSAFE.sub(lambda match: _spelled_out(match.group()), text.replace("\r\n", "\n"))


def line(text: str, limit: int = 600) -> str:
    """Like `block`, on one line."""
    return block(text, limit).replace("\n", "\\n").replace("\t", "\\t")


def token(text: str) -> str:
    """A token's text, in which even a blank or zero-width token can be seen. A word keeps its leading space."""
    text = "".join(_spelled_out(char) if _is_invisible(char) else char for char in line(text, MAX_TOKEN_LENGTH))
    return text if text.strip() else "␣" * len(text) or '""'


def direction(texts: Iterable[str]) -> str:
    """The HTML `dir` in which a row of tokens reads: that of most of its words, markers such as <pad> aside."""
    words = "".join(text for text in texts if not text.startswith(("<", "[")))
    classes = [unicodedata.bidirectional(char) for char in words]
    return "rtl" if classes.count("R") + classes.count("AL") > classes.count("L") else "ltr"


def _is_invisible(char: str) -> bool:
    return char != " " and unicodedata.category(char) in ("Cf", "Zs")


def _spelled_out(char: str) -> str:
    return char.encode("unicode_escape").decode("ascii")
