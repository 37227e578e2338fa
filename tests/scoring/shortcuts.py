"""Two waits that would be most of a case's time, skipped in its set-up cells only."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from unittest import mock


@contextlib.contextmanager
def quick_set_up() -> Iterator[None]:
    from datasets.fingerprint import Hasher
    from huggingface_hub.constants import HF_HUB_CACHE
    from transformers import AutoTokenizer, __version__

    load = AutoTokenizer.from_pretrained

    def load_without_asking_the_hub_again(name: str, **options: object) -> object:
        if os.path.isdir(name) or "local_files_only" in options:
            return load(name, **options)
        # The cache alone cannot tell a whole tokenizer from one that another process is still downloading.
        loaded_before = Path(HF_HUB_CACHE, "models--" + name.replace("/", "--"), f".loaded-by-{__version__}")
        tokenizer = load(name, local_files_only=loaded_before.exists(), **options)
        loaded_before.touch()
        return tokenizer

    with (
        mock.patch.object(AutoTokenizer, "from_pretrained", load_without_asking_the_hub_again),
        # To name a cache file that no case reads, `Dataset.map` pickles the tokenizer's vocabulary in pure Python.
        mock.patch.object(Hasher, "hash", staticmethod(lambda value: secrets.token_hex(8))),
    ):
        yield
