"""Set-ups that a model wrote without having seen the code, each with an answer worked out from its data."""

import collections
import importlib.util
import math
import random

import numpy as np
import pytest
import torch
import transformers
from datasets import Array3D, Dataset, Features, Value

import hfdoctor
from hfdoctor_nb.render.histograms import bar_chart
from tests import tiny
from tests.views import scenes

pytestmark = [pytest.mark.isolated, pytest.mark.any_stack]
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
LENGTHS = [6, 14, 9, 11]


def table(report, *columns):
    frame = report.to_dataframe().query("severity == 'error'")
    return sorted(map(tuple, frame[list(columns)].values.tolist()))


def tags(report):
    return [tag for split in report.splits for part in split.histograms if (tag := bar_chart(part).beyond_limit)]


def totals(report):
    """Of the first row that is shown, with its length in the dataset."""
    return scenes.picture(report.batches[0]).stretch.totals, LENGTHS[report.batches[0].dataset_rows[0]]


def tagger(classes, **settings):
    return transformers.BertForTokenClassification(tiny.bert_config(num_labels=classes, **settings))


def test_padding_that_takes_no_position_in_two_eval_sets():
    def padded(lengths):
        masks = [[1] * length + [0] * (40 - length) for length in lengths]
        ids = [[5 + row if attended else 1 for attended in mask] for row, mask in enumerate(masks)]
        return Dataset.from_dict({"input_ids": ids, "attention_mask": masks, "label": [0, 1] * (len(ids) // 2)})

    config = transformers.RobertaConfig(vocab_size=20, max_position_embeddings=34, **SIZES)
    train, held_out = padded([5, 32, 33, 31, 34, 8, 40, 32]), {"a": padded([32, 6]), "b": padded([4, 33, 9, 35])}
    model = transformers.RobertaForSequenceClassification(config)
    report = hfdoctor.diagnose(transformers.Trainer(model, tiny.arguments(), None, train, held_out))
    assert [(split[-1], row) for split, row in table(report, "split", "row")] == [
        ("b", 1), ("b", 3), ("n", 2), ("n", 4), ("n", 6)
    ]  # fmt: skip
    assert tags(report) == ["3 too long", "2 too long"]


def test_tags_in_a_shuffled_filtered_and_formatted_dataset():
    draws, rows = random.Random(0), []
    for number in range(300):
        labels = [-100, *draws.choices(range(5), k=draws.randint(3, 12)), -100]
        labels[2], labels[3] = labels[2] if number % 37 else 5, labels[3] if number % 41 else -1
        rows.append({"input_ids": draws.choices(range(5, 17), k=len(labels)), "labels": labels, "number": number})
    data = Dataset.from_list(rows).shuffle(1).filter(lambda row: row["number"] % 5 != 1)
    collator = transformers.DataCollatorForTokenClassification(tiny.tokenizer())
    report = hfdoctor.diagnose(tiny.trainer(tagger(5), data.with_format("torch"), collator=collator))
    bad = [
        (row, *pair) for row, labels in enumerate(data["labels"]) for pair in enumerate(labels) if pair[1] in (5, -1)
    ]
    assert table(report, "row", "position", "value") == bad and tags(report) == [f"{len(bad)} out of range"]


def test_left_padding_with_the_end_token():
    tokenizer = tiny.tokenizer()
    tokenizer.pad_token, tokenizer.eos_token, tokenizer.padding_side = "[SEP]", "[SEP]", "left"
    rows = [{"input_ids": [5] * (n - 1) + [3], "labels": [-100] * 2 + [5] * (n - 3) + [3]} for n in LENGTHS]
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, pad_to_multiple_of=16)
    trainer = transformers.Trainer(tiny.gpt2(), tiny.arguments(), collator, rows, processing_class=tokenizer)
    roles, length = totals(report := hfdoctor.diagnose(trainer))
    assert (roles["padding"], roles["trained"], tags(report)) == (16 - length, length - 2, [])


def test_a_causal_models_first_label_is_not_trained_on():
    data = Dataset.from_dict({"input_ids": [[5] * length for length in LENGTHS]})
    collator = transformers.DataCollatorForLanguageModeling(tiny.tokenizer(), mlm=False)
    roles, length = totals(hfdoctor.diagnose(tiny.trainer(tiny.gpt2(), data, collator=collator)))
    assert roles["trained"] == length - 1


def test_no_row_is_blamed_for_what_the_collator_brings_in():
    tokenizer, data = tiny.tokenizer(), Dataset.from_dict({"input_ids": [[5] * length for length in LENGTHS]})
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False, pad_to_multiple_of=16)
    report = hfdoctor.diagnose(transformers.Trainer(tiny.gpt2(), tiny.arguments(), collator, data, None, tokenizer))
    roles, length = totals(report)
    assert (roles["offending"], table(report, "row")) == (16 - length, [])


def test_a_loss_with_its_own_ignore_index():
    class Ignoring(transformers.Trainer):
        def compute_loss(self, model, inputs, **options):
            labels = inputs.pop("labels").flatten()
            return torch.nn.functional.cross_entropy(model(**inputs).logits.flatten(0, 1), labels, ignore_index=255)

    rows = [{"input_ids": [5] * n, "labels": [255, *(place % 3 for place in range(n - 2)), 255]} for n in LENGTHS]
    collator = transformers.DataCollatorForTokenClassification(tiny.tokenizer(), label_pad_token_id=255)
    roles, length = totals(report := hfdoctor.diagnose(tiny.trainer(tagger(3), rows, Ignoring, collator=collator)))
    assert (roles["trained"], roles["padding"], tags(report)) == (length - 2, 14 - length, [])


def test_long_sources_long_targets_and_a_bad_label_hide_none_of_each_other():
    sizes = {
        f"{side}_{part}": 1 for side in ("encoder", "decoder") for part in ("layers", "attention_heads", "ffn_dim")
    }
    config = transformers.BartConfig(vocab_size=17, d_model=8, max_position_embeddings=24, pad_token_id=0, **sizes)
    sources, targets = {3: 24, 9: 25, 21: 30}, {5: 24, 12: 25, 27: 29}
    rows = [{"input_ids": [5] * sources.get(row, 8), "labels": [6] * targets.get(row, 6)} for row in range(30)]
    rows[17]["labels"][3], model = 17, transformers.BartForConditionalGeneration(config)
    collator = transformers.DataCollatorForSeq2Seq(tiny.tokenizer(), model)
    report = hfdoctor.diagnose(tiny.trainer(model, Dataset.from_list(rows), collator=collator))
    assert table(report, "row") == [(9,), (12,), (17,), (21,), (27,)] and tags(report) == ["2 too long"] * 2
    assert (17, "labels", 3, 17) in table(report, "row", "field", "position", "value")


@pytest.mark.skipif(not importlib.util.find_spec("trl"), reason="it needs TRL")
def test_rows_that_trl_has_packed():
    import trl

    small = {"per_device_train_batch_size": 3, "max_length": 24, "bf16": False, "gradient_checkpointing": False}
    plain, settings = scenes.packed(), trl.SFTConfig("out", packing=True, report_to=[], **small)
    data = Dataset.from_dict({"text": tiny.texts()})
    trainer = trl.SFTTrainer(plain.model, settings, train_dataset=data, processing_class=plain.processing_class)
    batch = hfdoctor.diagnose(trainer).batches[0]
    texts = collections.Counter(
        batch.dataset_rows[text.row] if text.dataset_row is None else text.dataset_row for text in batch.packed
    )
    assert texts == {row: len(trainer.train_dataset[row]["seq_lengths"]) for row in range(3)}
    stretch, length = scenes.picture(batch).stretch, len(trainer.train_dataset[0]["input_ids"])
    assert stretch.totals.get("padding", 0) == (stretch.length - length if batch.dataset_rows else 0)


def test_a_nan_among_multi_label_targets():
    trainer = scenes.multi_label()
    trainer.train_dataset = rows = list(trainer.train_dataset)
    rows[6]["labels"][3] = math.nan
    ((row, position, value),) = table(hfdoctor.diagnose(trainer), "row", "position", "value")
    assert (row, position) == (6, 3) and math.isnan(value)


def test_half_float_grey_images_in_arrow():
    pixels = np.random.default_rng(0).normal(size=(300, 1, 32, 32)).astype("float16")
    pixels[211, 0, 31, 7], pixels[77, 0, 3, 3] = np.nan, np.inf
    features = Features(pixel_values=Array3D((1, 32, 32), "float16"), labels=Value("int64"))
    data = Dataset.from_dict({"pixel_values": pixels, "labels": [0, 1] * 150}, features).select(range(299, -1, -1))
    config = transformers.ViTConfig(image_size=32, patch_size=16, num_channels=1, **SIZES)
    model = transformers.ViTForImageClassification(config)
    report = hfdoctor.diagnose(transformers.Trainer(model, tiny.arguments(), None, data.with_format("torch")))
    assert table(report, "row") == [(88,), (222,)]
    assert all(batch.fields[0].non_finite == len({88, 222} & set(batch.dataset_rows)) for batch in report.batches)


def test_a_loop_over_a_subset_with_three_faults():
    shell = tiny.notebook(
        "rows = [{'input_ids': torch.arange(5, 15), 'labels': row % 3} for row in range(40)]\n"
        "rows[14]['labels'] = rows[15]['labels'] = 3\nrows[30]['input_ids'][4], rows[8]['input_ids'][9] = 17, -2\n"
        "loader = tiny.DataLoader(torch.utils.data.Subset(rows, range(38, -1, -2)), 4, shuffle=True)\n"
        "model = tiny.classifier(num_labels=3)"
    )
    shell.must_fail("for batch in loader:\n    model(**batch).loss.backward()")
    expected = [(4, "input_ids", 17), (12, "labels", 3), (15, "input_ids", -2)]
    assert table(shell.report(), "row", "field", "value") == expected


def test_a_filtered_stream():
    rows = [{"input_ids": [5, 6, 7], "labels": 4 if row in (3, 50, 121) else row % 2, "n": row} for row in range(150)]
    stream = Dataset.from_list(rows).to_iterable_dataset(3).filter(lambda row: row["n"] % 7)
    report = hfdoctor.diagnose(tiny.trainer(tiny.classifier(), stream, max_steps=30))
    assert table(report, "row") == [(place,) for place, row in enumerate(stream) if row["labels"] == 4]


def test_a_finished_runs_last_evaluation_batch_is_given_no_step():
    shell = tiny.notebook(
        "model, data = tiny.classifier(), tiny.dataset()",
        "trainer = tiny.trainer(model, data, eval_dataset=tiny.dataset(4), eval_strategy='epoch')",
        "trainer.train()",
        "%hfdoctor trainer",
    )
    titles = [batch.title for batch in shell.report().batches]
    assert "An evaluation batch" in titles and "Step 7" not in titles


def test_dropping_many_rows_of_a_large_dataset_keeps_its_order_columns_and_format():
    labels = np.where(np.arange(30_000) % 9 == 4, -1, np.arange(30_000) % 2)
    data = Dataset.from_dict({"input_ids": [[2, 5, 3]] * 30_000, "label": labels, "n": range(30_000)}).shuffle(3)
    shell = tiny.notebook()
    shell.user_ns["trainer"] = trainer = tiny.trainer(
        tiny.classifier(), data.with_format("numpy", ["input_ids", "label"])
    )
    shell.must_run("%hfdoctor trainer")
    shell.must_run(shell.report().fixes[0].code)
    assert trainer.train_dataset.with_format(None)[:]["n"] == [n for n in data[:]["n"] if labels[n] >= 0]
    assert trainer.train_dataset.format["type"] == "numpy" and set(trainer.train_dataset[0]) == {"input_ids", "label"}
