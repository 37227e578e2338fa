"""DistilBERT on film reviews, with dynamic padding, warm-up and an accuracy metric."""

# %%
import numpy as np
from datasets import Dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
)

reviews = {
    "A warm, funny film that I would gladly see again.": 1,
    "Two hours I will never get back.": 0,
    "The cast is wonderful.": 1,
    "Dull, loud and far too long for its thin plot.": 0,
    "I loved every minute.": 1,
    "The jokes fall flat.": 0,
}
films = Dataset.from_dict({"text": list(reviews), "label": list(reviews.values())}).train_test_split(
    test_size=2, seed=0
)
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
tokenized = films.map(lambda examples: tokenizer(examples["text"], truncation=True), batched=True)


# %%
def compute_metrics(eval_pred):
    logits, labels = eval_pred
    return {"accuracy": (np.argmax(logits, axis=1) == labels).mean()}


model = AutoModelForSequenceClassification.from_pretrained(
    "distilbert/distilbert-base-uncased",
    id2label={0: "NEGATIVE", 1: "POSITIVE"},
    label2id={"NEGATIVE": 0, "POSITIVE": 1},
)
args = TrainingArguments(
    output_dir="out",
    report_to="none",
    save_strategy="no",
    learning_rate=2e-5,
    per_device_train_batch_size=2,
    num_train_epochs=1,
    weight_decay=0.01,
    warmup_steps=1,
    eval_strategy="epoch",
)
trainer = Trainer(
    model=model,
    args=args,
    train_dataset=tokenized["train"],
    eval_dataset=tokenized["test"],
    processing_class=tokenizer,
    data_collator=DataCollatorWithPadding(tokenizer),
    compute_metrics=compute_metrics,
)
# %%
trainer.train()
