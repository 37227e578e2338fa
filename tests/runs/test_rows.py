"""What is counted over all rows agrees with a plain recount."""

import random

import pytest
from datasets import Dataset

from hfdoctor_nb.scan.budget import Budget
from hfdoctor_nb.scan.profile import profile_of
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.store.redact import redact
from hfdoctor_nb.subject.splits import Split
from tests import tiny
from tests.runs import props


@pytest.mark.any_stack
@pytest.mark.parametrize("seed", range(4))
def test_two_rows_have_one_fingerprint_only_if_they_are_equal_but_for_padding(seed):
    draws = random.Random(seed)
    rows = [(tuple(draws.choices(range(3), k=draws.randint(1, 4))), draws.randrange(2)) for _ in range(200)]

    def padded(ids, label):
        left, right = [0] * draws.randrange(3), [0] * draws.randrange(3)
        return {"input_ids": [*left, *ids, *right], "attention_mask": left + [1] * len(ids) + right, "label": label}

    prints = []
    for form in (list, lambda made: Dataset.from_list(made[::-1]).select(range(199, -1, -1))):
        split = Split("train", form([padded(*row) for row in rows]), tiny.DataCollatorWithPadding(tiny.tokenizer()))
        prints += profile_of(Reader(split, Budget(60)), compared=True).fingerprints.tolist()
    assert len(set(zip(rows * 2, prints, strict=True))) == len(set(prints)) == len(set(rows))


@pytest.mark.isolated
def test_a_language_models_report_shows_a_row_and_counts_all_of_them():
    import hfdoctor

    random.seed(0)
    pairs = [("<b> owl", "at night")] + [
        (" ".join(["fox"] * random.randint(1, 12)), answer) for _, answer in props.pairs() * 3
    ]
    report = hfdoctor.diagnose(props.teaching(props.language_model(), props.answers(pairs, longest=12)))
    room = [(12 - len(question.split()) - 2, len(answer.split()) + 1) for question, answer in pairs]
    whole, none = sum(left >= needed for left, needed in room), sum(left <= 0 for left, _ in room)
    shown = report.trained_on
    assert (shown.with_end_token, shown.cut_before_answer, shown.cut_inside_answer) == (whole, none, 49 - whole - none)
    assert min(whole, none, 49 - whole - none) > 0 and (shown.rows_read, shown.complete) == (49, True)
    for text in (" ".join(repr(report).split()), report.to_markdown()):
        assert "Question: <unk> owl Answer:⟦ at night <eos>⟧" in text and f"Of 49 rows, {whole} train on an end" in text
    assert "&lt;unk&gt; owl Answer:<u> at night &lt;eos&gt;</u>" in report.to_html()
    assert "night" not in str(redact(report).to_dict()) and redact(report).trained_on.with_end_token == whole
