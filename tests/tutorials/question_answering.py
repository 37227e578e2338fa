"""DistilBERT for extractive answers. An answer that truncation cuts off points at [CLS]."""

# %%
from datasets import Dataset
from transformers import AutoModelForQuestionAnswering, AutoTokenizer, DefaultDataCollator, Trainer, TrainingArguments

context = (
    "The lighthouse was built in 1874 by Edith Marlow. It stands on a rock north of the harbour, "
    "and for many years, until the new road came, its lamp burned whale oil."
)
answers = {
    "When was it built?": "1874",
    "Who built the lighthouse?": "Edith Marlow",
    "Where does it stand?": "on a rock",
    "What did the lamp burn?": "whale oil",
}
squad = Dataset.from_list(
    [{"question": question, "context": context, "answer": answer} for question, answer in answers.items()]
)
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")


def preprocess(example):
    inputs = tokenizer(
        example["question"], example["context"], max_length=40, truncation="only_second", padding="max_length"
    )
    first = example["context"].index(example["answer"])
    start = inputs.char_to_token(first, sequence_index=1)
    end = inputs.char_to_token(first + len(example["answer"]) - 1, sequence_index=1)
    inputs["start_positions"], inputs["end_positions"] = (0, 0) if end is None else (start, end)
    return inputs


tokenized = squad.map(preprocess, remove_columns=squad.column_names)
# %%
model = AutoModelForQuestionAnswering.from_pretrained("distilbert/distilbert-base-uncased")
args = TrainingArguments(
    output_dir="out",
    report_to="none",
    save_strategy="no",
    learning_rate=2e-5,
    per_device_train_batch_size=4,
    num_train_epochs=1,
)
trainer = Trainer(
    model=model, args=args, train_dataset=tokenized, processing_class=tokenizer, data_collator=DefaultDataCollator()
)
# %%
trainer.train()
