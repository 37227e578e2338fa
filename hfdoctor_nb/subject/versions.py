"""What advice must say differently to suit the installed libraries."""

from __future__ import annotations


def dtype_keyword() -> str:
    """The name under which `from_pretrained` takes a precision. transformers 4.56 renamed it."""
    from transformers import __version__

    return "dtype" if tuple(map(int, __version__.split(".")[:2])) >= (4, 56) else "torch_dtype"
