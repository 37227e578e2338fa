"""A special token id in the model's config lies beyond its vocabulary.

## Why it happens

`pad_token_id` or `decoder_start_token_id` was copied from a tokenizer with added tokens, or from another model.
`tokenizer.vocab_size` leaves added tokens out, so a config built with it is one row short of a new pad token.
`generate` gives its pad id to the model as soon as one row of a batch has ended before another.

## Example

    config = LlamaConfig(vocab_size=tokenizer.vocab_size, pad_token_id=tokenizer.pad_token_id)

## Fix

Use `vocab_size=len(tokenizer)`, or set the id to a token that the model has.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.offence import Offence
from hfdoctor_nb.evidence.places import place_in
from hfdoctor_nb.fixes import modelling
from hfdoctor_nb.fixes.remedy import Remedy, edit
from hfdoctor_nb.report import Basis, Location
from hfdoctor_nb.rules.claim import Claim, about
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.tokenizers import own_vocabulary

RANK = 45  # before a guess at NaN in sampling
RAISES = r"Padding_idx must be within"
SPECIAL_IDS = ("decoder_start_token_id", "pad_token_id", "bos_token_id", "eos_token_id")


def check(evidence: Evidence) -> Iterator[Claim]:
    if evidence.incident is not None and evidence.error_says(RAISES):
        configs = (
            each
            for each in reversed(evidence.incident.nearby)
            if models.is_a(each, "PretrainedConfig", "PreTrainedConfig")
        )
        if (config := next(filter(_pads_beyond, configs), None)) is not None:
            yield _cannot_be_built(evidence, config)
        return
    if (claim := _padding_fed_back(evidence)) is not None:
        yield claim
        return
    for offence in evidence.offences("start token"):
        yield _brought_in_by_model(evidence, offence)


def _pads_beyond(config: Any) -> bool:
    pad, size = getattr(config, "pad_token_id", None), getattr(config, "vocab_size", None)
    return isinstance(pad, int) and isinstance(size, int) and pad >= size


def _cannot_be_built(evidence: Evidence, config: Any) -> Claim:
    subject, tokenizer, pad, size = evidence.subject, evidence.tokenizer, config.pad_token_id, config.vocab_size
    name = subject.names.of(config, "config")
    paragraphs = [f"The config has `pad_token_id={pad}`, but `vocab_size={size}` allows only ids 0 to {size - 1}."]
    if tokenizer is not None and pad < len(tokenizer):
        sized = f"len({modelling.tokenizer_name(subject)})"
        paragraphs.append(f"Why: `{sized}` is {len(tokenizer)}. `tokenizer.vocab_size` leaves out added tokens.")
        title, lasting = "Size the vocabulary by the whole tokenizer", f"Write `vocab_size={sized}` in the config."
        remedy = Remedy(title, f"{name}.vocab_size = {sized}", lasting=lasting)
        if name is None:
            code = f"model.resize_token_embeddings({sized})\nmodel.config.pad_token_id = {pad}"
            remedy = edit("Load the model without `pad_token_id`, then resize it and set the id", code)
    else:
        remedy = edit("Use a pad id that the vocabulary has", "pad_token_id=tokenizer.pad_token_id")
    location = Location(field="pad_token_id", value=pad, limit=size)
    return Claim("the pad id lies beyond the vocabulary", paragraphs, [remedy], location=location)


def _padding_fed_back(evidence: Evidence) -> Claim | None:
    trial, incident = evidence.failure, evidence.incident
    if trial is None or trial.step is None or incident is None or not incident.is_about_an_index:
        return None
    generation, table = trial.step.generation, models.token_table(trial.model)
    if generation is None or not generation.new_tokens or table is None or not isinstance(generation.pad_id, int):
        return None
    pad, rows, faults = generation.pad_id, models.rows_of(table), trial.outcome.faults
    if 0 <= pad < rows or incident.refused_op or any(fault.value != pad for fault in faults):
        return None
    name = models.module_name(trial.model, table)
    paragraphs = [
        f"`{name}` has {rows} rows, and was {'given' if faults else 'probably given'} id {pad}.",
        f"Why: `generate` ran with `pad_token_id={pad}`. It fills each row that has ended with that id, and gives it "
        "to the model while the other rows go on.",
    ]
    remedy = edit("Pad with a token that the model has", "model.generate(..., pad_token_id=tokenizer.eos_token_id)")
    field = "decoder_input_ids" if generation.has_decoder else "input_ids"
    location = place_in(trial, field, None, None, value=pad, limit=rows, module=name)
    basis: Basis = "observed" if faults else "suspected"
    title = "`generate` pads with an id beyond the vocabulary"
    return Claim(title, paragraphs, [remedy], "error", basis, location, trial=trial, fault=next(iter(faults), None))


def _brought_in_by_model(evidence: Evidence, offence: Offence) -> Claim:
    subject, tokenizer, value = evidence.subject, evidence.tokenizer, offence.value
    order = SPECIAL_IDS if offence.position == 0 else SPECIAL_IDS[1:]
    name = next((each for each in order if models.setting(subject.model, each) == value), None)
    asked = f"{offence.refuser} has {offence.limit} rows and was given id {value}, which is in no row of the data."
    if name is None:
        unknown = "The cause is unknown: the model, or its generation settings, supply this id."
        check_ids = edit("Check the ids that the model supplies", "print(model.config, model.generation_config)")
        return about(offence, "the model supplies an id beyond its vocabulary", [asked, unknown], [check_ids])
    why = f"Why: the config has `{name}={value}`, and that id is put into the decoder's inputs."
    model = modelling.pretrained_name(subject)
    if tokenizer is not None and own_vocabulary(tokenizer) <= offence.limit <= value < len(tokenizer):
        call = f"{model}.resize_token_embeddings(len({modelling.tokenizer_name(subject)}))"
        why += " It is a token that was added to the tokenizer, but not to the model."
        code = modelling.resize_for_tokenizer(subject)
        remedy = Remedy(
            "Give the model a row for every token", code, "adds untrained rows", f"Call `{call}` after adding it."
        )
    else:
        usual = (
            "eos_token_id" if "bart" in type(models.pretrained_in(subject.model)).__name__.lower() else "pad_token_id"
        )
        good = getattr(tokenizer, usual if name == SPECIAL_IDS[0] else name, None) or 0
        targets = [f"{model}.config.{name}"] + [f"{model}.generation_config.{name}"] * hasattr(
            subject.model, "generate"
        )
        lasting = f"Remove `{name}={value}`, so that the checkpoint's own value is used."
        title, code = f"Set `{name}` to a token that the model has", " = ".join([*targets, str(good)])
        remedy = Remedy(title, code, lasting=lasting, changes_batches=offence.fault.field is not None)
    return about(offence, f"`{name}` lies beyond the vocabulary", [asked, why], [remedy])
