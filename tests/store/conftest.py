import pytest

from tests.store.sample import sample_report


@pytest.fixture
def report():
    return sample_report()
