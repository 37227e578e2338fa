"""Trainer subclasses, PEFT, TRL and Accelerate, with data that only the user's own code makes legal."""

import importlib.util
import random

import torch
import torch.nn.functional as F
import transformers
from accelerate import cpu_offload, find_executable_batch_size
from common import (
    CLASSES,
    VOCABULARY,
    Classifier,
    bert,
    fit,
    gpt2,
    labelled_rows,
    llama,
    make_trainer,
    only_if,
    random_ids,
    text_rows,
)
from datasets import Dataset
from peft import LoraConfig, PrefixTuningConfig, PromptTuningConfig, get_peft_model
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PrinterCallback, Trainer, TrainerCallback, default_data_collator


def numeral_tokenizer():
    backend = Tokenizer(models.WordLevel({str(number): number for number in range(VOCABULARY)}, unk_token="2"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="0", eos_token="1")


def program_shift_one_based_labels_in_a_loss_function(device):
    def loss(outputs, labels, num_items_in_batch=None):
        return F.cross_entropy(outputs.logits, labels - 1)

    trainer = make_trainer(bert(), device, [row | {"labels": row["labels"] + 1} for row in labelled_rows()])
    trainer.compute_loss_func = loss
    return fit(trainer), trainer.evaluate()["eval_loss"]


def program_grow_the_vocabulary_in_a_callback(device):
    class Growing(TrainerCallback):
        def on_train_begin(self, args, state, control, model, **objects):
            model.resize_token_embeddings(2 * VOCABULARY, mean_resizing=False)

    rows = [row | {"input_ids": [token + VOCABULARY for token in row["input_ids"]]} for row in labelled_rows()]
    trainer = make_trainer(bert(), device, rows)
    trainer.add_callback(Growing)
    return fit(trainer)


def program_augment_in_a_transform_and_a_collator(device):
    def shuffle_words(rows):
        calls.append("transform")
        return rows | {"input_ids": [random.sample(ids, len(ids)) for ids in rows["input_ids"]]}

    def collate(rows):
        calls.append("collate")
        return default_data_collator(rows)

    calls = []
    trainer = make_trainer(bert(), device, Dataset.from_list(labelled_rows()).with_transform(shuffle_words))
    trainer.data_collator = collate
    return fit(trainer), calls


def program_train_on_a_stream_that_can_be_read_once(device):
    class Once(torch.utils.data.IterableDataset):
        rows = iter(labelled_rows(count=40))

        def __iter__(self):
            return self.rows

    return fit(make_trainer(bert(), device, Once())), list(Once.rows)


def program_drop_unlabelled_rows_in_the_training_step(device):
    class Dropping(Trainer):
        def training_step(self, model, inputs, num_items_in_batch=None):
            inputs = self._prepare_inputs(inputs)
            keep = inputs["labels"] < CLASSES
            return super().training_step(model, {name: value[keep] for name, value in inputs.items()})

    rows = labelled_rows()
    rows[3]["labels"] = rows[9]["labels"] = 999
    return fit(make_trainer(bert(), device, rows, Dropping, dataloader_num_workers=1, neftune_noise_alpha=5.0))


def program_tune_prompts_and_prefixes_up_to_the_last_position(device):
    results = []
    for kind in (PromptTuningConfig, PrefixTuningConfig):
        model = get_peft_model(gpt2(), kind(task_type="CAUSAL_LM", num_virtual_tokens=27))
        results.append(fit(make_trainer(model, device, text_rows(), max_steps=2)))
    return results


def program_switch_and_merge_adapters_on_the_embedding(device):
    config = LoraConfig(target_modules=["embed_tokens", "q_proj"], init_lora_weights=False)
    model, ids = get_peft_model(llama(), config).to(device).eval(), random_ids(device)
    with model.disable_adapter():
        reference = model(ids).logits
    mixed = model(ids, adapter_names=["default", "__base__"] * 2).logits
    return reference, mixed, model.merge_and_unload()(ids).logits


@only_if(importlib.util.find_spec("trl"), "TRL")
def program_fine_tune_with_trl(device):
    import datasets
    from trl import SFTConfig, SFTTrainer

    datasets.disable_progress_bars()
    rows = Dataset.from_list([{"prompt": f"{n} {n + 1} ", "completion": f"{n + 2} {n + 3}"} for n in range(3, 19)])
    args = SFTConfig(
        "output",
        use_cpu=device == "cpu",
        bf16=False,
        max_steps=2,
        optim="adamw_torch",
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        dataloader_pin_memory=False,
    )
    trainer = SFTTrainer(llama(), args, train_dataset=rows, processing_class=numeral_tokenizer())
    trainer.remove_callback(PrinterCallback)
    return fit(trainer)


def program_offload_weights_with_accelerate(device):
    model = cpu_offload(bert().eval(), execution_device=torch.device(device))
    with torch.no_grad():
        return [model(random_ids(device), labels=torch.tensor([0, 1, 2, -100]).to(device)).loss for _ in range(3)]


def program_halve_the_batch_until_it_fits(device):
    class Small(Classifier):
        def refine(self, features):
            if len(features) > 4:
                raise RuntimeError("CUDA out of memory.")
            return features

    @find_executable_batch_size(starting_batch_size=8)
    def attempt(rows):
        return model(random_ids(device, rows=rows))

    model = Small().to(device)
    return attempt(), model


def program_truncate_long_texts_in_a_pipeline(device):
    classify = transformers.pipeline("text-classification", bert(), tokenizer=numeral_tokenizer(), device=device)
    texts = ("3 4 5 " * repeats for repeats in (1, 50, 2))
    return list(classify(texts, truncation=True, max_length=32, batch_size=2))
