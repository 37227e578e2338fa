"""A fix for a large dataset decodes no row that it need not, and does just what the plain one does."""

import pytest

from hfdoctor_nb.fixes.actions import datasets
from tests import tiny

pytestmark = pytest.mark.isolated
ROWS = "rows = [[2, 5 + row % 9, 6 + row % 5, 3] for row in range(60)]\nlabels = [row % 2 for row in range(60)]\n"
TRAINER = """
data = tiny.Dataset.from_dict({"input_ids": rows, "attention_mask": [[1] * len(row) for row in rows], "label": labels})
data = data.add_column("note", ["hidden"] * 60).shuffle(0)
data.set_format(columns=["input_ids", "attention_mask", "label"])
trainer = tiny.Trainer(tiny.classifier(), tiny.arguments(), tiny.DataCollatorWithPadding(tiny.tokenizer()), data)
"""
FAULTS = {
    "unlabelled": ("labels[7] = labels[30] = labels[31] = -1", "Drop"),
    "long, dropped": ("rows[7] = rows[30] = rows[31] = [2, *[5] * 30, 3]", "Drop"),
    "long, cut": ("rows[7] = rows[30] = rows[31] = [2, *[5] * 30, 3]", "Truncate"),
    "from one": ("labels = [label + 1 for label in labels]", "Subtract"),
    "names": ("labels = ['ab'[label] for label in labels]", "Number"),
}
NO_TOKENIZER = "trainer.data_collator = __import__('transformers').default_data_collator"


def mended(shell, cell, title):
    shell.must_run(cell)
    shell.must_run("%hfdoctor trainer")
    fix = next(fix for fix in shell.report().fixes if title.casefold() in fix.title.casefold())
    shell.must_run(fix.code)
    return fix, list(shell.user_ns["trainer"].train_dataset)


@pytest.mark.parametrize("most_spelled_out", [200, 2])
@pytest.mark.parametrize("fault", [*FAULTS, "corrupt"])
def test_it_gives_the_same_rows_as_the_plain_fix(fault, most_spelled_out):
    change, title = FAULTS.get(fault, ("rows[7] = rows[30] = rows[31] = [2, 99, 5, 3]", "drop them"))
    cell = ROWS + change + TRAINER + (NO_TOKENIZER if fault == "corrupt" else "")
    shell = tiny.notebook()
    plain, expected = mended(shell, cell, title)
    datasets.MOST_PLAIN_ROWS, datasets.MOST_ROWS_SPELLED_OUT = 10, most_spelled_out
    fix, rows = mended(shell, cell, title)
    assert rows == expected and fix.verified == plain.verified == (fault != "corrupt"), fix
    if fault != "long, cut" or most_spelled_out > 2:
        assert ".filter(lambda x" not in fix.code and "lambda row:" not in fix.code and "data.map(trunc" not in fix.code
    if fault not in ("from one", "names"):
        shell.must_run(fix.code)
        assert list(shell.user_ns["trainer"].train_dataset) == expected
