import os

import pytest

from tests.browser.lab import missing_tools, running_lab


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    if missing := missing_tools():
        reason = f"The browser tests need {', '.join(missing)}."
        if os.environ.get("HFDOCTOR_REQUIRE_BROWSER") == "1":
            pytest.fail(reason)
        pytest.skip(reason)
    with running_lab(tmp_path_factory.mktemp("lab")) as started:
        yield started
