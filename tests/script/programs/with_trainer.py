"""A Trainer whose classifier has three classes. The last row that the last process draws gets the label 3.

It prints that row's number. An argument is taken as the Hub token.
"""

import os
import sys

from datasets import Dataset
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

ROWS = 32


def make_trainer(labels, hub_token):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = BertForSequenceClassification(BertConfig(vocab_size=ROWS, pad_token_id=None, num_labels=3, **sizes))
    args = TrainingArguments(
        output_dir="trained",
        per_device_train_batch_size=4,
        num_train_epochs=1,
        use_cpu=True,
        ddp_backend="gloo" if "RANK" in os.environ else None,
        hub_token=hub_token,
        report_to=[],
        disable_tqdm=True,
        save_strategy="no",
    )
    data = Dataset.from_dict({"input_ids": [[row] * 5 for row in range(ROWS)], "label": labels})
    return Trainer(model=model, args=args, train_dataset=data)


def train(hub_token=None):
    labels = [row % 3 for row in range(ROWS)]
    # Each row's ids are its number, so a healthy twin's batches tell the order without asking hfdoctor.
    twin = make_trainer(labels, hub_token)
    last_drawn = int(list(twin.get_train_dataloader())[-1]["input_ids"][-1, 0])
    if twin.args.process_index == twin.args.world_size - 1:
        print(f"the bad row is {last_drawn}", flush=True)
        labels[last_drawn] = 3
    labels = twin.accelerator.gather_for_metrics([labels], use_gather_object=True)[-1]
    trainer = make_trainer(labels, hub_token)
    trainer.train()


if __name__ == "__main__":
    train(*sys.argv[1:])
