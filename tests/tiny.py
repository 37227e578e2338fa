"""Real but tiny tokenizers, models and Trainers, made without a download."""

import tempfile

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch.utils.data import DataLoader
from transformers import (
    BertConfig,
    BertForMaskedLM,
    BertForSequenceClassification,
    DataCollatorWithPadding,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
)

from tests.scoring.notebook import Notebook

WORDS = ["the", "fox", "owl", "crow", "sleeps", "sings", "hides", "at", "night", "dawn", "again", "today"]
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
VOCABULARY = len(SPECIAL + WORDS)


def tokenizer():
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(SPECIAL + WORDS)}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)])
    roles = dict(zip(["pad_token", "unk_token", "cls_token", "sep_token", "mask_token"], SPECIAL, strict=True))
    return PreTrainedTokenizerFast(tokenizer_object=words, model_input_names=["input_ids", "attention_mask"], **roles)


def texts(rows=24):
    return [
        " ".join(WORDS[(row * 5 + place * (1 + row // 12)) % len(WORDS)] for place in range(3 + row % 4))
        for row in range(rows)
    ]


def dataset(rows=24, bad=None):
    """Labelled 0 and 1, but for the labels in `bad`, by row."""
    labels = [(bad or {}).get(row, row % 2) for row in range(rows)]
    return Dataset.from_dict({"text": texts(rows), **tokenizer()(texts(rows)), "label": labels})


def bert_config(**settings):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    return BertConfig(**{"vocab_size": VOCABULARY, "max_position_embeddings": 16, **sizes, **settings})


def classifier(**settings):
    return BertForSequenceClassification(bert_config(**settings))


def masked_lm():
    return BertForMaskedLM(bert_config())


def gpt2(**settings):
    ids = {"bos_token_id": 2, "eos_token_id": None, "pad_token_id": 0}
    return GPT2LMHeadModel(
        GPT2Config(vocab_size=VOCABULARY, n_positions=16, n_embd=8, n_layer=1, n_head=2, **{**ids, **settings})
    )


def arguments(**settings):
    quiet = {"report_to": [], "disable_tqdm": True, "save_strategy": "no"}
    sizes = {"per_device_train_batch_size": 4, "per_device_eval_batch_size": 4, "num_train_epochs": 1}
    return TrainingArguments(tempfile.mkdtemp(dir="."), **{**quiet, **sizes, **settings})


def trainer(model, data, kind=Trainer, eval_dataset=None, collator=None, **settings):
    return kind(model, arguments(**settings), collator, data, eval_dataset, processing_class=tokenizer())


def loader(data, **options):
    return DataLoader(
        data.remove_columns("text"), batch_size=4, collate_fn=DataCollatorWithPadding(tokenizer()), **options
    )


def notebook(*cells, device="cpu", extension=True):
    """A shell that knows this module as `tiny`, and has run the cells."""
    shell = Notebook(extension=extension, DEVICE=device)
    for cell in ("import torch, torch.nn.functional as F\nfrom tests import tiny\ntorch.manual_seed(0)", *cells):
        shell.must_run(cell)
    return shell


BAD_TRAINER = "model, data = tiny.classifier(), tiny.dataset(bad={13: -1})\ntrainer = tiny.trainer(model, data)"
LOOP = """
for batch in loader:
    batch = batch.to(DEVICE)
    logits = model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]).logits
    F.cross_entropy(logits, batch["labels"]).backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def loop_set_up(bad=None):
    return (
        f"model, loader = tiny.classifier().to(DEVICE), tiny.loader(tiny.dataset(bad={bad}), shuffle=True)\n"
        "optimizer = torch.optim.AdamW(model.parameters())"
    )


def is_dead(device):
    try:
        torch.get_device_module(device).synchronize()
    except RuntimeError:
        return True
    return False


def weights_of(model):
    return [parameter.detach().cpu().clone() for parameter in model.parameters()]


def same_weights(first, second):
    return all(torch.equal(one, other) for one, other in zip(first, second, strict=True))
