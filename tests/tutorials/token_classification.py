"""DistilBERT for named entities, labelling each word's first piece. Some tags never occur."""

# %%
from datasets import Dataset
from transformers import (
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
)

label_list = ["O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC"]
news = Dataset.from_list(
    [
        {"tokens": ["Anouk", "Verbeek", "moved", "to", "Lisbon", "."], "ner_tags": [1, 2, 0, 0, 5, 0]},
        {"tokens": ["It", "rained", "all", "day", "."], "ner_tags": [0, 0, 0, 0, 0]},
        {"tokens": ["Ravi", "flew", "from", "New", "Delhi", "to", "Quito", "."], "ner_tags": [1, 0, 0, 5, 6, 0, 5, 0]},
        {"tokens": ["Ask", "Tobias", "."], "ner_tags": [0, 1, 0]},
    ]
)
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")


def tokenize_and_align_labels(examples):
    encoded = tokenizer(examples["tokens"], truncation=True, is_split_into_words=True)
    labels = []
    for row, tags in enumerate(examples["ner_tags"]):
        words = encoded.word_ids(batch_index=row)
        labels.append([-100 if word is None or word == words[at - 1] else tags[word] for at, word in enumerate(words)])
    return {**encoded, "labels": labels}


tokenized = news.map(tokenize_and_align_labels, batched=True)
# %%
model = AutoModelForTokenClassification.from_pretrained(
    "distilbert/distilbert-base-uncased", id2label=dict(enumerate(label_list))
)
args = TrainingArguments(
    output_dir="out",
    report_to="none",
    save_strategy="no",
    learning_rate=2e-5,
    per_device_train_batch_size=4,
    num_train_epochs=1,
)
trainer = Trainer(
    model=model,
    args=args,
    train_dataset=tokenized,
    processing_class=tokenizer,
    data_collator=DataCollatorForTokenClassification(tokenizer),
)
# %%
trainer.train()
