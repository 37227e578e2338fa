"""Narrows and orders a fault's usual causes by what else the log shows."""

from __future__ import annotations

import re

from hfdoctor_nb.explain import faults
from hfdoctor_nb.explain.clues import Clues, Sighting
from hfdoctor_nb.explain.faults import Cause
from hfdoctor_nb.explain.tracebacks import Traceback

MAX_CAUSES = 4
IGNORE_INDEX = -100

_MANY_CLASSES = 1000  # a label from here up is more likely a token id
_FRAMES_BELOW_A_TABLE = 8  # torch's own frames, and those of wrappers, between a table's caller and the lookup
_TABLES = (
    (r"token_type_embeddings?", "token type table", (faults.TOKEN_TYPE,)),
    (r"position_embeddings?|embed_positions|wpe", "position table", (faults.POSITION,)),
    (
        r"word_embeddings?|embed_tokens|embed_in|wte",
        "token table",
        (faults.TOKEN_ID, faults.OTHER_TOKENIZER, faults.MASKED_INPUT),
    ),
)
_POSITIONS_FOLLOW_PADDING = re.compile(r"roberta|longformer|camembert|mpnet|luke")
_NO_POSITION_TABLE = re.compile(r"llama|mi[sx]tral|qwen[23](_moe)?|gemma2?|phi3?|gpt_neox|falcon|bloom|olmo2?|m?t5")
_GENERATING = re.compile(r"\.generate\(|\._?sample\(|multinomial\(")


def likely_causes(sighting: Sighting, traceback: Traceback, clues: Clues) -> tuple[str, tuple[Cause, ...]]:
    """A sentence on the evidence that was used, if any was, and the causes, the likeliest first."""
    evidence, causes = _weighed(sighting, traceback, clues)
    fitting = _fitting_the_model(tuple(dict.fromkeys(causes)), traceback.models)
    return evidence, (fitting or causes)[:MAX_CAUSES]


def _weighed(sighting: Sighting, traceback: Traceback, clues: Clues) -> tuple[str, tuple[Cause, ...]]:
    fault, causes = sighting.signature.fault, _fitting_the_value(sighting)
    evidence = ""
    if fault is faults.DEVICE_ASSERT and any(map(_GENERATING.search, traceback.lines_run)):
        evidence = "The traceback is in generation, where no labels are used."
        causes = (faults.OVERFLOW, faults.POSITION, faults.TOKEN_ID, faults.NAN_WEIGHTS)
    if fault in (faults.LOOKUP, faults.DEVICE_ASSERT) and (table := _table_called(traceback)):
        name, own_causes = table
        if sighting.signature.source == "host":
            return f"The traceback shows that it was the {name}.", own_causes
        # Otherwise the line says nothing: a bad token id often surfaces at the next lookup, of positions.
        if was_blocking(clues):
            return f"The traceback points to the {name}.", own_causes + causes
    if clues.long_row and faults.POSITION in causes and not _lacks_position_table(traceback.models):
        length, limit = clues.long_row
        warning = f"The tokenizer warned of a text of {length:,} tokens, where the model takes {limit:,}."
        return f"{evidence} {warning}".strip(), (faults.POSITION, *causes)
    return evidence, causes


def _fitting_the_model(causes: tuple[Cause, ...], models: frozenset[str]) -> tuple[Cause, ...]:
    if _lacks_position_table(models):
        return tuple(cause for cause in causes if cause not in (faults.POSITION, faults.TOKEN_TYPE))
    if faults.POSITION in causes and any(map(_POSITIONS_FOLLOW_PADDING.search, models)):
        at = causes.index(faults.POSITION)
        return (*causes[:at], faults.POSITION_OFFSET, faults.PAD_AS_TEXT, *causes[at + 1 :])
    return causes


def _lacks_position_table(models: frozenset[str]) -> bool:
    return bool(models) and all(map(_NO_POSITION_TABLE.fullmatch, models))


def was_blocking(clues: Clues) -> bool:
    return clues.said_blocking and not clues.said_asynchronous


def _fitting_the_value(sighting: Sighting) -> tuple[Cause, ...]:
    fault, value = sighting.signature.fault, sighting.value
    if fault is faults.LABEL and value is not None:
        if value < 0:
            return (faults.OTHER_IGNORE_INDEX if value == IGNORE_INDEX else faults.NEGATIVE_LABEL,)
        causes = (faults.FEW_CLASSES, faults.ONE_BASED, faults.SMALL_HEAD)
        return causes if value < _MANY_CLASSES else (faults.SMALL_HEAD, faults.TAGS_PADDED, faults.FEW_CLASSES)
    if fault in (faults.GATHER, faults.INDEX) and value == IGNORE_INDEX:
        return (faults.MASKED_INDEX,)
    if fault is faults.GATHER and sighting.signature.source == "host":
        # On the CPU an embedding has a message of its own, so its causes are out.
        if (value is not None and value >= 0) or "smaller than" in sighting.text:
            return (faults.LABEL_AS_INDEX, faults.TRUNCATED_POSITION)
        return (faults.MASKED_INDEX, faults.NEGATIVE_LABEL) if value is None else (faults.NEGATIVE_LABEL,)
    return fault.causes


def _table_called(traceback: Traceback) -> tuple[str, tuple[Cause, ...]] | None:
    if not traceback.lines_run or "embedding(" not in traceback.lines_run[-1]:
        return None
    for line in reversed(traceback.lines_run[-_FRAMES_BELOW_A_TABLE:]):
        called = [(name, causes) for pattern, name, causes in _TABLES if re.search(rf"\.(?:{pattern})\(", line)]
        if called:
            return called[0] if len(called) == 1 else None
    return None
