"""Writing the files that `hfdoctor run --json` and `--html` ask for."""

from __future__ import annotations

import hashlib
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hfdoctor_nb.errors import one_line
from hfdoctor_nb.ranks import rank_of_process
from hfdoctor_nb.report import Report
from hfdoctor_nb.secrets import scrub
from hfdoctor_nb.store import files, redact


@dataclass(frozen=True)
class Destinations:
    json_path: Path | None
    html_path: Path | None
    redacted: bool

    @classmethod
    def of(cls, json_path: str | None, html_path: str | None, redacted: bool) -> Destinations:
        """Absolute, since the script may change its folder."""
        json_file, html_file = (Path(each).expanduser().absolute() if each else None for each in (json_path, html_path))
        return cls(json_file, html_file, redacted)

    def write(self, report: Report | None, failure: BaseException | None) -> None:
        """With nothing to report the files are written too, so that none from an earlier run is taken for this one's."""
        rank = rank_of_process()
        if (self.json_path or self.html_path) is None or (report is None and rank is not None and (rank or failure)):
            return
        if report is None:
            report = Report(trigger="run") if failure is None else scrub(Report(trigger="error", error=one_line(failure)))
        report = redact.redact(report) if self.redacted else report
        suffix = "" if rank is None or _is_first_to_report(self.json_path or self.html_path) else f".rank{rank}"
        for path, render in ((self.json_path, _json), (self.html_path, _html)):
            try:
                if path is not None:
                    files.write_atomically(path.with_name(path.stem + suffix + path.suffix), render(report).encode())
            except files.ReportFileError as error:
                print(f"hfdoctor: {error}", file=sys.stderr)


def _json(report: Report) -> str:
    return json.dumps(report.to_dict(), indent=1)


def _html(report: Report) -> str:
    from hfdoctor_nb.render.html import to_page

    return to_page(report)


def _is_first_to_report(path: Path | None) -> bool:
    """Of the first machine's ranks, the first to ask gets the plain name. They share a launcher, and agree through a file."""
    import psutil

    if os.environ.get("RANK") != os.environ.get("LOCAL_RANK"):
        return False
    launch = f"{path} {os.getppid()} {psutil.Process(os.getppid()).create_time()}"
    try:
        Path(tempfile.gettempdir(), f"hfdoctor-{hashlib.sha256(os.fsencode(launch)).hexdigest()[:24]}").touch(exist_ok=False)
    except OSError:
        return False
    return True
