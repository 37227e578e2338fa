"""Pixels as a PNG data URI. Pillow is not a dependency, and an unfiltered PNG is only a few lines."""

from __future__ import annotations

import base64
import math
import struct
import zlib

import numpy as np


def data_uri(pixels: np.ndarray, longest_side: int) -> str:
    """`pixels` is uint8, (height, width, 3). It is thinned until no side exceeds `longest_side`."""
    stride = math.ceil(max(pixels.shape[:2]) / longest_side)
    pixels = pixels[::stride, ::stride]
    height, width = pixels.shape[:2]
    scanlines = b"".join(b"\0" + line.tobytes() for line in pixels)
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)  # 8 bits a channel, RGB
    chunks = _chunk(b"IHDR", header) + _chunk(b"IDAT", zlib.compress(scanlines)) + _chunk(b"IEND", b"")
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunks).decode("ascii")


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
