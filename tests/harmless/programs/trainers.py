"""Trainer and Accelerate, as they come and with the user's own steps."""

import torch
from accelerate import Accelerator
from common import BATCH, bert, fit, labelled_rows, llama, make_trainer, text_rows
from peft import LoraConfig, get_peft_model
from torch.utils.data import DataLoader, Dataset
from transformers import Trainer, default_data_collator


def program_train_evaluate_and_predict(device):
    rows = labelled_rows()
    trainer = make_trainer(bert(), device, rows, gradient_accumulation_steps=2, eval_strategy="steps", eval_steps=2)
    return fit(trainer), trainer.predict(rows).predictions


def program_train_lora_with_checkpointing(device):
    model = get_peft_model(llama(), LoraConfig(task_type="CAUSAL_LM"))
    options = {"use_reentrant": False}  # The default of transformers 4 would cut the graph at the frozen embedding.
    trainer = make_trainer(
        model, device, text_rows(), gradient_checkpointing=True, gradient_checkpointing_kwargs=options
    )
    return fit(trainer)


def program_resume_from_a_checkpoint(device):
    rows = labelled_rows()
    make_trainer(bert(), device, rows, save_strategy="steps", save_steps=2).train()
    trainer = make_trainer(bert(), device, rows)
    trainer.train(resume_from_checkpoint="output/checkpoint-2")
    return trainer.model


def program_train_on_a_dataset_that_changes_as_it_is_read(device):
    class Rotating(Dataset):
        def __init__(self):
            self.rows, self.reads = labelled_rows(), 0

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, number):
            self.rows.append(self.rows.pop(0))
            self.reads += 1
            return self.rows[number]

    dataset = Rotating()
    return fit(make_trainer(bert(), device, dataset)), dataset.reads


def program_replace_placeholders_one_by_one_in_compute_loss(device):
    class Replacing(Trainer):
        def compute_loss(self, model, inputs, **options):
            ids = inputs["input_ids"]
            for row in range(ids.shape[0]):
                for place in range(ids.shape[1]):
                    if ids[row, place] < 0:
                        ids[row, place] = 3
            return model(**inputs).loss

    rows = labelled_rows(length=30)
    for row in rows:
        row["input_ids"][-1] = -200
    return fit(make_trainer(bert(), device, rows, Replacing, max_steps=2))


def program_ignore_unlabelled_rows_in_an_accelerate_evaluation(device):
    rows = labelled_rows()
    rows[2]["labels"] = -1
    loader = DataLoader(rows, batch_size=BATCH, collate_fn=default_data_collator)
    model, loader = Accelerator(cpu=device == "cpu").prepare(bert().eval(), loader)
    losses = []
    with torch.inference_mode():
        for batch in loader:
            batch["labels"][batch["labels"] == -1] = -100
            losses.append(model(**batch).loss)
    return losses
