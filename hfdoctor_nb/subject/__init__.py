"""One view of the Trainer, model, tokenizer and data. Version and wrapper differences live here."""
