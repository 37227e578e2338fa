"""LoRA on DistilBERT: a frozen backbone, a saved copy of the head, and gradient accumulation."""

# %%
from datasets import Dataset
from peft import LoraConfig, TaskType, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

pairs = Dataset.from_list(
    [
        {"first": "The shop shuts at six.", "second": "The store closes at six o'clock.", "label": 1},
        {"first": "She missed the train.", "second": "She bought a bicycle.", "label": 0},
        {"first": "Prices fell sharply in May.", "second": "May saw a steep drop in prices.", "label": 1},
        {"first": "It may snow.", "second": "The match was sold out within an hour.", "label": 0},
    ]
)
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
tokenized = pairs.map(lambda examples: tokenizer(examples["first"], examples["second"], truncation=True), batched=True)
tokenized = tokenized.rename_column("label", "labels")
# %%
model = AutoModelForSequenceClassification.from_pretrained("distilbert/distilbert-base-uncased", num_labels=2)
peft_config = LoraConfig(
    task_type=TaskType.SEQ_CLS, r=8, lora_alpha=32, lora_dropout=0.1, target_modules=["q_lin", "v_lin"]
)
model = get_peft_model(model, peft_config)
args = TrainingArguments(
    output_dir="out",
    report_to="none",
    save_strategy="no",
    learning_rate=1e-3,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    num_train_epochs=2,
    logging_steps=1,
)
trainer = Trainer(model=model, args=args, train_dataset=tokenized, processing_class=tokenizer)
# %%
trainer.train()
