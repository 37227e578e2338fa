"""The first fix mends the whole fault, and leaves the rest of the set-up as it was meant."""

import pytest

from tests import tiny
from tests.rules.scenes import play

TRAIN = "trainer.train()"
LOOP = tiny.LOOP.replace("DEVICE", "'cpu'")


def the_validation_loader_is_mended_too(scene):
    scene.run("""
        pairs = torch.utils.data.TensorDataset(torch.randint(5, 17, (16, 4)), torch.tensor([1, 2] * 8))
        train_loader, val_loader = (torch.utils.data.DataLoader(each, 4) for each in
                                    torch.utils.data.random_split(pairs, [8, 8]))
        model = tiny.classifier()
    """)
    loop = """
        for ids, labels in train_loader:
            F.cross_entropy(model(ids).logits, labels).backward()
        for ids, labels in val_loader:
            F.cross_entropy(model(ids).logits, labels)
    """
    scene.mend(scene.failed(loop), loop)


def a_test_loader_that_the_loop_never_reads(scene):
    scene.run("""
        model, loader = tiny.classifier(), tiny.loader(tiny.dataset(8))
        optimizer = torch.optim.AdamW(model.parameters())
        hidden = tiny.dataset(4, dict.fromkeys(range(4), -1)).remove_columns("text")
        test_loader = torch.utils.data.DataLoader(hidden, 4, collate_fn=loader.collate_fn)
    """)
    assert scene.codes(LOOP, "model") == []
    assert scene.codes("val_loader = test_loader\ndel test_loader", "model") == ["label-out-of-range"]


def a_wider_head_leaves_the_encoder_out_of_the_optimizer(scene):
    scene.run("""
        model, loader = tiny.classifier(), tiny.loader(tiny.dataset(8, {3: 2}))
        optimizer = torch.optim.AdamW(model.classifier.parameters())
    """)
    scene.mend(scene.failed(LOOP), LOOP)
    held, head = scene.shell.user_ns["optimizer"].param_groups[0]["params"], scene.shell.user_ns["model"].classifier
    assert list(map(id, held)) == list(map(id, head.parameters()))


def labels_in_steps_of_two(scene):
    cell = "trainer = tiny.trainer(tiny.classifier(), tiny.dataset(9, {{row: {} * (row % 3) for row in range(9)}}))"
    titles = [scene.examined(cell.format(step))[0]["title"] for step in (2, 1)]
    assert titles == ["the labels' numbering has gaps", "the model has too few classes"]


def more_class_names_than_outputs(scene):
    scene.run("""
        data = tiny.dataset(9).remove_columns("label").add_column("label", list("abc") * 3).shuffle(seed=0)
        model = tiny.classifier()
        trainer = tiny.trainer(model, data)
    """)
    scene.mend(scene.failed(TRAIN), TRAIN)


def ragged_labels_keep_the_masking_collator(scene):
    scene.run("""
        from transformers import DataCollatorForLanguageModeling
        data = tiny.dataset(8).remove_columns("label").map(lambda row: {"labels": row["input_ids"]})
        trainer = tiny.trainer(tiny.masked_lm(), data, collator=DataCollatorForLanguageModeling(tiny.tokenizer()))
    """)
    scene.mend(scene.failed(TRAIN), TRAIN)
    assert scene.shell.user_ns["trainer"].data_collator.mlm


def class_labels_for_a_language_model(scene):
    scene.run("trainer = tiny.trainer(tiny.gpt2(), tiny.dataset(8))")
    assert "AutoModelForSequenceClassification" in scene.failed(TRAIN)["fixes"][0]["code"]


def the_loop_passes_its_inputs_as_labels(scene):
    loop = """
        model, loader = tiny.gpt2(), tiny.loader(tiny.dataset(8).remove_columns("label"))
        for batch in loader:
            ids, mask = batch["input_ids"], batch["attention_mask"]
            model(ids, attention_mask=mask, labels={}).loss.backward()
    """
    (finding,) = scene.examined(loop.format("ids"), "model")
    assert finding["fixes"][0]["code"] == "labels = labels.masked_fill(attention_mask == 0, -100)"
    assert scene.codes(loop.format("ids.masked_fill(mask == 0, -100)"), "model") == []


def integer_targets_for_one_output(scene):
    scene.run("model, loader = tiny.classifier(num_labels=1), tiny.loader(tiny.dataset(8))")
    loop = """
        for batch in loader:
            labels = batch.pop("labels")
            F.binary_cross_entropy_with_logits(model(**batch).logits[:, 0], labels).backward()
    """
    scene.mend(scene.failed(loop), loop)
    assert scene.shell.user_ns["model"].config.problem_type is None


def more_places_than_features(scene):
    scene.run("""
        class Spliced(nn.Module):
            def __init__(self):
                super().__init__()
                self.words, self.features = nn.Embedding(8, 1), nn.Parameter(torch.zeros(2))
            def forward(self, input_ids):
                return self.words(input_ids).masked_scatter((input_ids == 7)[..., None], self.features).sum()
        model = Spliced()
    """)
    target = "model --batch batch"
    assert scene.codes("batch = {'input_ids': torch.tensor([[7, 7, 1]])}", target) == []
    assert scene.codes("batch = {'input_ids': torch.tensor([[7, 7, 7]])}", target) == ["image-token-mismatch"]


def a_dataset_that_raises(scene):
    scene.run("""
        class Rows(torch.utils.data.Dataset):
            def __init__(self, names):
                self.names = names
            def __len__(self):
                return len(self.names)
            def __getitem__(self, row):
                return {"input_ids": [2, 5, 3], "label": {"no": 0, "yes": 1}[self.names[row]]}
    """)
    assert scene.codes("trainer = tiny.trainer(tiny.classifier(), Rows(['no', 'yes'] * 4))") == []
    (finding,) = scene.examined("trainer = tiny.trainer(tiny.classifier(), Rows(['no', 'yes'] * 4 + ['yse']))")
    assert (finding["code"], finding["location"]["dataset_rows"]) == ("batch-cannot-be-made", [8])


def a_run_that_ends_in_nan(scene):
    scene.run("""
        class Rooted(Trainer):
            def compute_loss(self, model, inputs, **options):
                return (-model(**inputs).loss).sqrt()
    """)
    cell = "trainer = tiny.trainer(tiny.classifier(), tiny.dataset(12), {}, logging_steps=1)\ntrainer.train()"
    assert scene.codes(cell.format("Trainer")) == []
    assert scene.codes(cell.format("Rooted")) == ["loss-went-nan"]


@pytest.mark.isolated
def test_advice_fits_the_whole_set_up():
    play(
        [
            the_validation_loader_is_mended_too,
            a_test_loader_that_the_loop_never_reads,
            a_wider_head_leaves_the_encoder_out_of_the_optimizer,
            labels_in_steps_of_two,
            more_class_names_than_outputs,
            ragged_labels_keep_the_masking_collator,
            class_labels_for_a_language_model,
            the_loop_passes_its_inputs_as_labels,
            integer_targets_for_one_output,
            more_places_than_features,
            a_dataset_that_raises,
            a_run_that_ends_in_nan,
        ]
    )
