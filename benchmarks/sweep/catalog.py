"""The model types that the installed transformers has, and the tasks that each can do."""

from __future__ import annotations

import random

from transformers.models.auto import modeling_auto

TASKS = {
    "causal LM": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    "masked LM": modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    "seq2seq LM": modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    "sequence classification": modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
    "token classification": modeling_auto.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES,
    "image classification": modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES,
    "speech seq2seq": modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES,
    "vision-language": {
        name: modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES[name]
        for name in ("llava", "paligemma", "aya_vision")
    },
}


def model_types() -> list[str]:
    return sorted({name for mapping in TASKS.values() for name in mapping})


def tasks_of(model_type: str, seed: int) -> list[tuple[str, str]]:
    """Each task with its class name, in the seeded order in which they are tried."""
    found = [(task, mapping[model_type]) for task, mapping in TASKS.items() if model_type in mapping]
    random.Random(f"{seed} {model_type}").shuffle(found)
    return [(task, name if isinstance(name, str) else name[0]) for task, name in found]
