import pytest


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    """A diagnosis keeps its report on disk."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
