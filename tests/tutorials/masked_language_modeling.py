"""DistilBERT on text joined and cut into blocks, masked at random by the collator."""

# %%
from datasets import Dataset
from transformers import (
    AutoModelForMaskedLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainingArguments,
)

posts = Dataset.from_dict(
    {
        "text": [
            "Tides rise and fall because the moon pulls on the oceans more strongly on the near side of the earth.",
            "Bees find flowers by smell and colour, and tell the hive where they are with a dance.",
            "A glacier moves because ice under great weight slowly flows, like very thick honey.",
            "Comets grow tails when sunlight warms them and the solar wind carries the gas away.",
        ]
    }
)
block_size = 16


def group_texts(examples):
    joined = {key: [item for row in rows for item in row] for key, rows in examples.items()}
    starts = range(0, len(joined["input_ids"]) - block_size + 1, block_size)
    return {key: [items[start : start + block_size] for start in starts] for key, items in joined.items()}


tokenizer = AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
tokenized = posts.map(lambda examples: tokenizer(examples["text"]), batched=True, remove_columns="text")
lm_dataset = tokenized.map(group_texts, batched=True)
# %%
model = AutoModelForMaskedLM.from_pretrained("distilbert/distilbert-base-uncased")
args = TrainingArguments(
    output_dir="out", report_to="none", save_strategy="no", learning_rate=2e-5, num_train_epochs=1, weight_decay=0.01
)
trainer = Trainer(
    model=model,
    args=args,
    train_dataset=lm_dataset,
    processing_class=tokenizer,
    data_collator=DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.15),
)
# %%
trainer.train()
