"""T5 with a task prefix, evaluated by generating."""

# %%
from datasets import Dataset
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
)

summaries = {
    "The council met on Monday and, after a long debate, voted to repair the old bridge.": "Bridge to be repaired.",
    "Heavy rain closed three schools, which will open again next week.": "Rain closes three schools for a week.",
    "The library will stay open until nine from May, its director said.": "Longer library hours.",
    "Bus fares rise by ten cents in June to pay for new vehicles.": "Bus fares go up in June.",
}
bills = Dataset.from_dict({"text": list(summaries), "summary": list(summaries.values())}).train_test_split(
    test_size=1, seed=0
)
checkpoint = "google-t5/t5-small"
tokenizer = AutoTokenizer.from_pretrained(checkpoint)


def preprocess(examples):
    inputs = tokenizer(["summarize: " + text for text in examples["text"]], max_length=1024, truncation=True)
    inputs["labels"] = tokenizer(text_target=examples["summary"], max_length=128, truncation=True)["input_ids"]
    return inputs


tokenized = bills.map(preprocess, batched=True)
# %%
model = AutoModelForSeq2SeqLM.from_pretrained(checkpoint)
args = Seq2SeqTrainingArguments(
    output_dir="out",
    report_to="none",
    save_strategy="no",
    learning_rate=2e-5,
    num_train_epochs=1,
    eval_strategy="epoch",
    predict_with_generate=True,
    generation_max_length=6,
)
trainer = Seq2SeqTrainer(
    model=model,
    args=args,
    train_dataset=tokenized["train"],
    eval_dataset=tokenized["test"],
    processing_class=tokenizer,
    data_collator=DataCollatorForSeq2Seq(tokenizer, model=model),
    compute_metrics=lambda prediction: {"gen_len": prediction.predictions.shape[1]},
)
# %%
trainer.train()
