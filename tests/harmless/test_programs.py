"""A healthy program behaves exactly the same under `hfdoctor.watch()` as without it."""

import pytest

from tests.harmless.comparison import differences, summary
from tests.harmless.discovery import find_programs


@pytest.mark.parametrize("device_name", ["cpu", "simgpu"])  # An argument named `device` would isolate the test itself.
@pytest.mark.parametrize("program", find_programs(), ids=str)
def test_watching_changes_nothing(program, device_name):
    if diffs := differences(program, device_name):
        pytest.fail(summary(diffs), pytrace=False)
