"""Faults, each beside a set-up that looks the same and is healthy or has another cause."""

import pytest

from tests.rules.scenes import play

TAGGED = """
    tokenizer = tiny.tokenizer()
    encoded = tokenizer(tiny.texts(8), padding="max_length", max_length=12)
    data = Dataset.from_dict({**encoded, "labels": [[0] * 12] * 8})
"""


def a_loss_that_picks_the_real_tokens(scene):
    scene.run(
        TAGGED,
        """
        from transformers import BertModel
        class Tagger(nn.Module):
            def __init__(self, masks):
                super().__init__()
                self.bert, self.head, self.masks = BertModel(tiny.bert_config()), nn.Linear(8, 3), masks
            def forward(self, input_ids, attention_mask, labels):
                logits = self.head(self.bert(input_ids, attention_mask)[0]).view(-1, 3)
                labels = torch.where(attention_mask == 1, labels, -100) if self.masks else labels
                return {"loss": F.cross_entropy(logits, labels.view(-1))}
        """,
    )
    assert scene.codes("trainer = tiny.trainer(Tagger(masks=True), data)") == []
    assert scene.codes("trainer = tiny.trainer(Tagger(masks=False), data)") == ["labels-on-padding"]


def a_frozen_language_model_under_a_soft_prompt(scene):
    soft_prompt = """
        class Prompted(nn.Module):
            def __init__(self):
                super().__init__()
                self.lm, self.offset = tiny.gpt2().requires_grad_(False), nn.Parameter(torch.zeros(8))
            def forward(self, input_ids, labels):
                return self.lm(inputs_embeds=self.lm.transformer.wte(input_ids) + self.offset, labels=labels)
        trainer = tiny.trainer(Prompted(), [{"input_ids": [5, 6, 7], "labels": [5, 6, 7]}] * 4)
        from transformers import default_data_collator
        trainer.data_collator = default_data_collator
    """
    assert scene.codes(soft_prompt) == []
    frozen_head = "model = tiny.classifier()\nmodel.classifier.requires_grad_(False)\n"
    assert scene.codes(frozen_head + "trainer = tiny.trainer(model, tiny.dataset(8))") == ["head-not-trained"]


def a_backbone_has_no_head(scene):
    cell = """
        from transformers import BertModel
        model = BertModel(tiny.bert_config())
        model.pooler.requires_grad_(False)
        optimizer = torch.optim.AdamW(model.parameters())
    """
    assert scene.codes(cell, "model") == []


def a_probe_beside_a_frozen_model(scene):
    scene.run("model, probe = tiny.classifier().requires_grad_(False), nn.Linear(8, 2)")
    assert scene.codes("optimizer = torch.optim.AdamW([*model.parameters(), *probe.parameters()])", "model") == []
    assert scene.codes("optimizer = torch.optim.AdamW(model.parameters())", "model") == ["nothing-trainable"]


def a_trainer_that_tokenizes_in_each_step(scene):
    scene.run("""
        class Online(Trainer):
            def _prepare_inputs(self, rows):
                return self.processing_class([row["text"] for row in rows], padding=True, return_tensors="pt")
        prompts = Dataset.from_dict({"text": tiny.texts(8)})
    """)
    online = "trainer = tiny.trainer(tiny.gpt2(), prompts, Online, collator=list, remove_unused_columns=False)"
    assert scene.codes(online) == []
    assert scene.codes("trainer = tiny.trainer(tiny.gpt2(), prompts)") == ["data-not-tokenized"]


def an_id_that_is_only_the_configs_default_pad(scene):
    scene.run("model = tiny.classifier()")
    target = "model --batch batch"
    assert scene.codes("batch = {'input_ids': torch.tensor([[0, 5, 6, 7, 0]])}", target) == []
    assert scene.codes("batch = {'input_ids': torch.tensor([[5, 6, 0, 0, 0]])}", target) == ["attention-mask-missing"]


def more_labels_a_row_than_outputs(scene):
    scene.run("""
        model, data = tiny.classifier(), tiny.dataset(8).remove_columns("label")
        trainer = tiny.trainer(model, data.add_column("labels", [[0.0, 1.0, 1.0]] * 8))
    """)
    finding = scene.failed("trainer.train()")
    assert "one output for each label" in finding["title"]
    scene.mend(finding, "trainer.train()")


def a_stray_minus_one_that_was_counted_as_a_class(scene):
    cell = "trainer = tiny.trainer(tiny.classifier(num_labels=4), tiny.dataset(24, {}))"
    (stray,) = scene.examined(cell.format({row: row % 3 for row in range(23)} | {23: -1}))
    (signed,) = scene.examined(cell.format({row: row % 4 - 1 for row in range(24)}))
    assert (stray["title"], signed["title"]) == ("some rows are labelled -1", "the labels are counted from -1")


def new_tokens_outside_the_optimizer(scene):
    cell = """
        import tempfile
        from transformers import BertForSequenceClassification
        tiny.classifier().save_pretrained(folder := tempfile.mkdtemp(dir="."))
        model, tokenizer = BertForSequenceClassification.from_pretrained(folder), tiny.tokenizer()
        tokenizer.add_tokens(["<ask>"])
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        optimizer = torch.optim.AdamW(each for name, each in model.named_parameters() if "embeddings" not in name)
        rows = [{**tokenizer("<ask> the fox"), "label": row % 2} for row in range(4)]
        trainer = Trainer(model, tiny.arguments(), None, rows, processing_class=tokenizer, optimizers=(optimizer, None))
    """
    (finding,) = scene.examined(cell)
    assert finding["code"] == "new-tokens-frozen" and finding["fixes"][0]["verified"]
    assert scene.codes(finding["fixes"][0]["code"]) == []


@pytest.mark.isolated
def test_lookalikes_are_told_apart():
    play(
        [
            a_loss_that_picks_the_real_tokens,
            a_frozen_language_model_under_a_soft_prompt,
            a_backbone_has_no_head,
            a_probe_beside_a_frozen_model,
            a_trainer_that_tokenizes_in_each_step,
            an_id_that_is_only_the_configs_default_pad,
            more_labels_a_row_than_outputs,
            a_stray_minus_one_that_was_counted_as_a_class,
            new_tokens_outside_the_optimizer,
        ]
    )
