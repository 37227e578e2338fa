"""A real IPython shell to run cells in. IPython keeps one for each process, so make it under `run_isolated`."""

import contextlib
import io
import json
from typing import Any


class Miss(AssertionError):
    """A notebook did not go the way it should have."""


class Notebook:
    """A shell that holds `variables` and, unless `extension` is false, has run `%load_ext hfdoctor`."""

    def __init__(self, *, extension: bool = True, **variables: Any) -> None:
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config

        # The default traceback style parses and highlights every file in the stack, which takes seconds.
        config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"xmode": "Plain"}})
        self.shell = InteractiveShell.instance(config=config)
        self.user_ns = self.shell.user_ns
        self.user_ns.update(variables)
        if extension:
            self.must_run("%load_ext hfdoctor")

    def run(self, cell: str) -> BaseException | None:
        result = self.shell.run_cell(cell, store_history=True)
        return result.error_before_exec or result.error_in_exec

    def must_run(self, cell: str) -> None:
        if (error := self.run(cell)) is not None:
            raise Miss(f"{cell.strip()[:40]!r} raised {_describe(error)}") from error

    def must_fail(self, cell: str, raises: str | None = None) -> BaseException:
        """Return the cell's error, whose class must be named `raises` if that is given."""
        error = self.run(cell)
        if error is None:
            raise Miss(f"{cell.strip()[:40]!r} did not fail")
        if raises and type(error).__name__ != raises:
            raise Miss(f"expected the cell's own {raises}, not {_describe(error)}") from error
        return error

    def printed_by(self, cell: str) -> str:
        """Run a cell, failing or not, and return what appears under it."""
        text = io.StringIO()
        with contextlib.redirect_stdout(text), contextlib.redirect_stderr(text):
            self.run(cell)
        return text.getvalue()

    def report(self) -> Any:
        import hfdoctor

        return hfdoctor.last_report()

    def problems(self) -> list[dict]:
        """The errors and warnings of the newest report, as a user's program would read them."""
        report = self.report()
        findings = json.loads(json.dumps(report.to_dict()))["findings"] if report is not None else []
        return [finding for finding in findings if finding["severity"] in ("error", "warning")]


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error)[:160]}"
