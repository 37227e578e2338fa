"""ResNet-50 with a new head, on pictures that a transform turns into tensors as they are read."""

# %%
import numpy as np
import torch
from datasets import ClassLabel, Dataset, Features, Image
from PIL.Image import fromarray
from transformers import AutoModelForImageClassification, DefaultDataCollator, Trainer, TrainingArguments

names = ["bread", "soup", "salad"]
rng = np.random.default_rng(0)
pictures = [fromarray(rng.integers(0, 256, (70 + 10 * row, 90, 3), dtype=np.uint8)) for row in range(4)]
food = Dataset.from_dict(
    {"image": pictures, "label": [0, 1, 2, 1]}, features=Features(image=Image(), label=ClassLabel(names=names))
)


def to_tensor(image):
    pixels = np.asarray(image.convert("RGB").resize((64, 64)), dtype=np.float32) / 255
    pixels = torch.from_numpy((pixels - 0.45) / 0.225).permute(2, 0, 1)
    return pixels.flip(-1) if torch.rand(()) < 0.5 else pixels


def transforms(examples):
    examples["pixel_values"] = [to_tensor(image) for image in examples.pop("image")]
    return examples


food = food.with_transform(transforms)
# %%
model = AutoModelForImageClassification.from_pretrained(
    "microsoft/resnet-50",
    num_labels=len(names),
    id2label=dict(enumerate(names)),
    label2id={name: number for number, name in enumerate(names)},
    ignore_mismatched_sizes=True,
)
args = TrainingArguments(
    output_dir="out",
    report_to="none",
    save_strategy="no",
    remove_unused_columns=False,
    learning_rate=5e-5,
    num_train_epochs=1,
)
trainer = Trainer(model=model, args=args, train_dataset=food, data_collator=DefaultDataCollator())
# %%
trainer.train()
