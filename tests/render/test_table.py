from hfdoctor_nb.render.table import to_dataframe
from tests.render import reports


def test_each_row_at_fault_has_a_line():
    frame = to_dataframe(reports.failed())
    assert frame.groupby("split").size().to_dict() == {"train": 26, "eval": 2}
    assert frame[frame.code == "position-overflow"].row.tolist() == [3, 90]


def test_only_the_quoted_row_claims_a_position_and_a_value():
    quoted = to_dataframe(reports.failed()).dropna(subset="position")
    assert quoted[["row", "position", "value", "token", "text"]].values.tolist() == [
        [8, 17, 50257, "[PAD]", reports.REVIEWS[1]]
    ]
    assert isinstance(quoted.value.item(), int)


def test_a_healthy_report_has_the_same_columns_and_no_lines():
    frame = to_dataframe(reports.healthy())
    assert frame.empty
    assert list(frame.columns) == list(to_dataframe(reports.failed()).columns)
