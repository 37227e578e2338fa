"""Real Trainers for the views to show, and ways to read a view as a user does."""

import itertools

import torch
import transformers
from bs4 import BeautifulSoup
from datasets import Dataset

from hfdoctor_nb.render.batch.picture import Cursor, picture_of
from hfdoctor_nb.render.templating import render
from tests import tiny

CAPACITY = 16


def labelled(labels):
    return tiny.dataset(len(labels), dict(enumerate(labels)))


def classifying(train, held_out=None, classes=3):
    model = tiny.classifier(num_labels=classes)
    return tiny.trainer(model, labelled(train), eval_dataset=held_out and labelled(held_out))


def on_tokens(rows, model=None, **settings):
    data = {"input_ids": rows, "attention_mask": [[1] * len(row) for row in rows]}
    return tiny.trainer(
        model or tiny.classifier(), Dataset.from_dict({**data, "label": [n % 2 for n in range(len(rows))]}), **settings
    )


def multiple_choice():
    rows = [[[2, 5 + (row + choice) % 9, 6 + row % 7, 3] for choice in range(4)] for row in range(12)]
    data = Dataset.from_dict({"input_ids": rows, "label": [row % 4 for row in range(12)]})
    model = transformers.BertForMultipleChoice(tiny.bert_config())
    return tiny.trainer(model, data, collator=transformers.default_data_collator)


def multi_label(kind=float):
    """As many classes as tokens."""
    names = dict(enumerate(["joy", "fear", "anger", "calm", "pride"]))
    labels = [[kind(number in (row % 5, 2)) for number in range(5)] for row in range(8)]
    data = Dataset.from_dict({"input_ids": [[2, 5 + row, 6, 7, 3] for row in range(8)], "labels": labels})
    return tiny.trainer(tiny.classifier(id2label=names, problem_type="multi_label_classification"), data)


def packed(bad=None):
    """Each text has two turns, which end with the token that also pads."""
    tokenizer = tiny.tokenizer()
    tokenizer.pad_token = tokenizer.eos_token = "[SEP]"
    texts = [f"{text} [SEP] at night" for text in tiny.texts(8)]
    rows = [ids[1:] for ids in tokenizer(texts)["input_ids"]]
    for row, value in (bad or {}).items():
        rows[row][1] = value
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(
            vocab_size=tiny.VOCABULARY,
            hidden_size=8,
            intermediate_size=8,
            num_hidden_layers=1,
            num_attention_heads=2,
            eos_token_id=3,
            pad_token_id=3,
        )
    )
    data, collator = Dataset.from_dict({"input_ids": rows, "text": texts}), transformers.DataCollatorWithFlattening()
    return transformers.Trainer(model, tiny.arguments(), collator, data, processing_class=tokenizer)


def images(rows=16, side=224):
    """Each is a grey of its own, from black to white, on a scale of -1 to 1."""
    return torch.linspace(-1, 1, rows).reshape(-1, 1, 1, 1).repeat(1, 3, side, side)


def on_images(pixels, labels=None, batch_size=16):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    side = pixels.shape[-1]
    model = transformers.ViTForImageClassification(
        transformers.ViTConfig(image_size=side, patch_size=side // 2, **sizes)
    )
    rows = [{"pixel_values": image, "labels": (labels or {}).get(row, row % 2)} for row, image in enumerate(pixels)]
    return transformers.Trainer(model, tiny.arguments(per_device_train_batch_size=batch_size), train_dataset=rows)


def restarting():
    """Its sixth step runs out of memory, once."""
    model, calls = tiny.classifier(), itertools.count(1)

    def small_gpu(module, args):
        if module.training and next(calls) == 6:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model.register_forward_pre_hook(small_gpu)
    often = {"logging_steps": 1, "eval_strategy": "steps", "eval_steps": 4}
    return tiny.trainer(model, tiny.dataset(48), eval_dataset=tiny.dataset(8), auto_find_batch_size=True, **often)


def picture(batch, row=0, field="input_ids"):
    return picture_of(batch, Cursor(row, field, 0), 10_000)


def soup(template, macro, *arguments, **options):
    return BeautifulSoup(render(template, macro, *arguments, **options), "html.parser")


def marked(batch, row=0, field="input_ids"):
    return [cell.position for cell in picture(batch, row, field).stretch.cells if "offending" in cell.roles]
