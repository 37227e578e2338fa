"""Whisper with the usual hand-written collator. Its encoder's position table is frozen by design."""

# %%
import numpy as np
from datasets import Dataset
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, WhisperForConditionalGeneration, WhisperProcessor

processor = WhisperProcessor.from_pretrained("openai/whisper-tiny", language="English", task="transcribe")
seconds = np.arange(16000) / 16000
recordings = {
    "A low hum.": np.sin(2 * np.pi * 110 * seconds),
    "Someone whistles a high note.": np.sin(2 * np.pi * 1760 * seconds),
}
voices = Dataset.from_list(
    [
        {
            "input_features": processor.feature_extractor(audio, sampling_rate=16000).input_features[0],
            "labels": processor.tokenizer(sentence).input_ids,
        }
        for sentence, audio in recordings.items()
    ]
)
# %%
model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def collate(features):
    batch = processor.feature_extractor.pad(
        [{"input_features": feature["input_features"]} for feature in features], return_tensors="pt"
    )
    padded = processor.tokenizer.pad([{"input_ids": feature["labels"]} for feature in features], return_tensors="pt")
    labels = padded["input_ids"].masked_fill(padded["attention_mask"].ne(1), -100)
    # The model puts the start token back when it shifts the labels.
    starts_with_it = (labels[:, 0] == model.config.decoder_start_token_id).all()
    batch["labels"] = labels[:, 1:] if starts_with_it else labels
    return batch


args = Seq2SeqTrainingArguments(
    output_dir="out",
    report_to="none",
    save_strategy="no",
    learning_rate=1e-5,
    max_steps=1,
    per_device_train_batch_size=2,
)
trainer = Seq2SeqTrainer(
    model=model, args=args, train_dataset=voices, data_collator=collate, processing_class=processor.feature_extractor
)
# %%
trainer.train()
