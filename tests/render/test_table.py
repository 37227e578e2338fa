import csv

import pytest

from hfdoctor_nb.exhibits import BatchView
from hfdoctor_nb.findings import Finding, Location
from hfdoctor_nb.render.table import lines_of, to_dataframe
from hfdoctor_nb.report import Report
from tests.render import reports


def test_each_row_at_fault_has_a_line():
    frame = to_dataframe(reports.failed())
    assert frame.groupby("split").size().to_dict() == {"train": 26, "eval": 2}
    assert frame[frame.code == "position-overflow"].row.tolist() == [3, 90]


def test_without_a_search_only_the_quoted_row_claims_a_position_and_a_value():
    quoted = to_dataframe(reports.failed()).dropna(subset="position")
    assert quoted[["row", "position", "value", "token", "text"]].values.tolist() == [
        [8, 17, 50257, "[PAD]", reports.REVIEWS[1]]
    ]
    assert isinstance(quoted.value.item(), int)


def test_a_healthy_report_has_the_same_columns_and_no_lines():
    frame = to_dataframe(reports.healthy())
    assert frame.empty
    assert list(frame.columns) == list(to_dataframe(reports.failed()).columns)


def report_that_quotes(text):
    location = Location(field=text, value=-1, token=text, split=text, dataset_row=3)
    batch = BatchView("step 1", (), split=text, dataset_rows=(3,), texts=(text,))
    return Report((Finding("code", "error", "title", "", location),), batches=(batch,))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r1", "a\r=1"])
def test_text_that_a_spreadsheet_would_run_stays_text_and_numbers_stay_numbers(text, tmp_path):
    report = report_that_quotes(text)
    frame = report.to_dataframe()
    frame.to_csv(tmp_path / "rows.csv", index=False)
    with open(tmp_path / "rows.csv", newline="") as file:
        cells = [cell for line in csv.reader(file) for cell in line]
    assert [cell for cell in cells if cell.startswith(tuple("=+-@\t\r"))] == ["-1"]
    assert frame.value.item() == -1 and frame.text.item().replace("'", "") == text
    assert lines_of(report)[0].at_fault.text == text != frame.text.item()


def test_other_text_is_unchanged():
    assert report_that_quotes("a = b - c\n- d").to_dataframe().text.item() == "a = b - c\n- d"
