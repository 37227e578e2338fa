"""A Trainer whose model, collator and dataset are the user's own, and call `visit(part)` whenever they run."""

from tests import tiny

PARTS = ("forward", "collator", "dataset")
CLASSES = """
class Model(tiny.BertForSequenceClassification):
    def forward(self, input_ids, attention_mask=None, labels=None):
        visit("forward")
        return super().forward(input_ids, attention_mask, labels=labels)

class Rows(torch.utils.data.Dataset):
    def __init__(self, bad=None):
        self.rows = tiny.dataset(bad=bad).remove_columns("text").to_list()
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, row):
        visit("dataset")
        return self.rows[row]

pad = tiny.DataCollatorWithPadding(tiny.tokenizer())
def collate(rows):
    visit("collator")
    return pad(rows)
"""


def notebook(visit, *cells, **options):
    """`visit` is a cell that defines that function."""
    return tiny.notebook(visit, CLASSES, *cells, **options)


def trainer(bad=None, settings=""):
    return (
        f"model, data = Model(tiny.bert_config()), Rows({bad})\n"
        f"trainer = tiny.trainer(model, data, collator=collate, {settings})"
    )


def codes(shell):
    return [finding["code"] for finding in shell.problems()]
