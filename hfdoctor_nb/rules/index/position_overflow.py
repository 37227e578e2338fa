"""A sequence is longer than the model's position table.

## Why it happens

- **A long row.** A row is longer than the position table. Tokenize with `truncation=True` and a `max_length` that fits.
- **An offset.** RoBERTa and its kin take 2 tokens fewer than `max_position_embeddings`, and a row is longer than that.
- **Padding as text.** The tokenizer's pad id is not the model's `padding_idx`, so padding uses up the position table.
- **Virtual tokens.** Prompt tuning puts virtual tokens before the text.
- **Generation.** `generate` adds `max_new_tokens` to a prompt that fitted.
- **A cache.** A decoding loop passes the cache together with the whole sequence, and not just the new token.
- **An edited config.** `max_position_embeddings` was raised on a model that was already built.

`truncation=True` does nothing if the tokenizer knows no maximum length, targets need their own truncation, and
`pipeline()` does not truncate by default. Resizing the token embeddings helps with none of these.

## Example

    tokenizer(text)  # 1,400 tokens, for GPT-2's 1,024 positions

## Fix

`tokenizer(text, truncation=True, max_length=N)`, with the N that the finding gives.
"""

import dataclasses
from collections.abc import Iterator

from hfdoctor_nb.evidence.error_kinds import REFUSED_VALUE, SHAPE_MISMATCH, ErrorKind
from hfdoctor_nb.fixes import naming
from hfdoctor_nb.fixes.actions.collators import WrapCollator
from hfdoctor_nb.fixes.actions.settings import CutTextsAt
from hfdoctor_nb.fixes.actions.truncation import Truncate
from hfdoctor_nb.fixes.remedy import Remedy
from hfdoctor_nb.rules.kit import Claim, Claims, Evidence, Offence, Proposal, Rule, Sketch, about, one_for_each, remedy
from hfdoctor_nb.rules.mending import drop_offending_rows
from hfdoctor_nb.scan.budget import OutOfTime
from hfdoctor_nb.scan.reader import share
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.splits import columns_of
from hfdoctor_nb.subject.tensors import IGNORE_INDEX, is_integer
from hfdoctor_nb.subject.tokenizers import closer_ids, closing_tokens, length_limit
from hfdoctor_nb.wording import count, listing

TOO_LONG = ErrorKind("[Ss]equence length|maximum allowed length|too long")
MOST_ROWS_READ = 2000
SHORTEST_PART = 4  # of a prompt or a text, once it is cut


@Rule(
    "position-overflow",
    explains=[REFUSED_VALUE, SHAPE_MISMATCH, TOO_LONG],
    before=["index-out-of-range"],
    takes=lambda offence: offence.refusal.kind == "position",
)
def check(evidence: Evidence) -> Claims:
    for offence in one_for_each(evidence.offences, lambda offence: offence.refusal.in_decoder):
        step, capacity = offence.trial.step, offence.capacity
        setting = models.position_setting(evidence.model) or "max_position_embeddings"
        table = offence.refuser if offence.refusal.module else "The position table"
        asked = f"{table} has {offence.limit} positions and was asked for position {offence.value}."
        if step is not None and step.generation is not None and step.generation.new_tokens:
            yield _generation(evidence, offence, asked, setting)
        elif step is not None and step.cached:
            yield _behind_cache(offence, asked)
        elif (padding_row := _foreign_padding_row(evidence, offence)) is not None:
            yield _padding_counted(evidence, offence, asked, padding_row)
        else:
            length = offence.values.shape[-1] if offence.values is not None else offence.value + 1
            side = "the decoder's targets (`labels`) are" if offence.field == "labels" else f"`{offence.field}` is"
            why = f"Why: {side} {length} tokens long in this batch, and the model holds {capacity}."
            paragraphs = [asked, why, *_reasons(evidence, offence, setting)]
            title = "a row is too long for the model"
            if offence.field == "labels":
                title = "the targets are too long for the decoder"
            yield about(offence, title, paragraphs, _remedies(evidence, offence))


def _reasons(evidence: Evidence, offence: Offence, setting: str) -> Iterator[str]:
    model, capacity, limit = evidence.model, offence.capacity, offence.limit
    configured, virtual = models.setting(model, setting), models.virtual_tokens(model)
    reserved = limit - capacity - virtual
    if virtual:
        yield (
            f"Prompt tuning puts {virtual} virtual tokens (`num_virtual_tokens`) before the text, and they take "
            "positions too."
        )
    if isinstance(configured, int) and configured > limit:
        yield (
            f"The config says `{setting}={configured}`, but changing it after the model was built does not "
            "grow the table."
        )
    elif reserved > 0 and configured == limit:
        yield (
            f"This model starts counting at position {reserved}, after its `padding_idx`, so `{setting}={limit}` "
            f"holds only {capacity} tokens. "
            f"To hold {limit}, it would need {limit + reserved}."
        )
    elif not virtual:
        yield f"That limit is the config's `{setting}`."
    known = length_limit(evidence.tokenizer)
    if evidence.adapter.truncation_code(naming.trainer(evidence.subject), capacity) is not None:
        yield f"`{type(evidence.adapter.target).__name__}` tokenizes the texts itself, and lets longer ones through."
    elif offence.counts_padding:
        yield f"The text fits; it is the padding that does not. Pad to `max_length={capacity}` at most."
    elif evidence.tokenizer is not None and known is None:
        yield (
            "The tokenizer knows no `model_max_length`, so `truncation=True` cuts nothing without "
            f"`max_length={capacity}`."
        )
    else:
        call = "text_target=..." if offence.field == "labels" else "..."
        yield f"Tokenize with `tokenizer({call}, truncation=True, max_length={capacity})`."


def _foreign_padding_row(evidence: Evidence, offence: Offence) -> int | None:
    """The `padding_idx` that positions skip, if the batch is padded with another id."""
    if offence.refusal.field != "input_ids" or not offence.counts_padding:
        return None
    tables = models.position_tables(evidence.model).values()
    row = next((table.padding_idx for table in tables if table.padding_idx is not None), None)
    return row if row is not None and row != offence.refusal.source_value else None


def _padding_counted(evidence: Evidence, offence: Offence, asked: str, padding_row: int) -> Claim:
    pad, length = offence.refusal.source_value, offence.values.shape[-1]
    why = (
        f"Why: the tokenizer pads with id {pad}, but the embeddings skip only `padding_idx={padding_row}`, so padding "
        f"takes positions like text. The rows are padded to {length}, and `max_position_embeddings={offence.limit}` "
        f"holds {offence.capacity}. Resizing the token embeddings will not help."
    )
    assert isinstance(pad, int)
    rebuild = Sketch(
        "For a new model: give the config the tokenizer's pad id, and room for its length",
        f"config.pad_token_id = tokenizer.pad_token_id\nconfig.max_position_embeddings = {length} + "
        "config.pad_token_id + 1",
    )
    remedies = [_skip_padding(evidence, offence, padding_row), rebuild]
    return about(offence, "padding is counted as text and runs off the position table", [asked, why], remedies)


def _skip_padding(evidence: Evidence, offence: Offence, padding_row: int) -> Remedy | None:
    if offence.trial.split is None:
        return None
    key, mask = offence.trial.key_of("input_ids"), naming.batch_entry(offence.trial.key_of("attention_mask"))
    padded = WrapCollator({key: f"{naming.batch_entry(key)}.masked_fill({mask} == 0, {padding_row})"}, changes=())
    lasting = f"Train the tokenizer so that its pad token has id {padding_row}, or build the config as in the next fix."
    cost = f"rows of more than {offence.capacity} real tokens still do not fit"
    return remedy(evidence.subject, "Pad with the id that the model skips", padded, cost=cost, lasting=lasting)


def _generation(evidence: Evidence, offence: Offence, asked: str, setting: str) -> Claim:
    step, capacity = offence.trial.step, offence.capacity
    assert step is not None and step.generation is not None
    paired = models.is_encoder_decoder(offence.trial.model)
    prompt = 1 if paired else step.fields["input_ids"].shape[-1]
    room = capacity - prompt
    wanted = step.generation.settings.get("max_new_tokens")
    request = f"`max_new_tokens={wanted}`" if wanted else "the length asked for (`max_new_tokens` or `max_length`)"
    given = "" if paired else f"the prompt has {prompt} tokens, and "
    why = f"Why: {given}{request} takes the text past the {capacity} positions that the model has (`{setting}`)."
    call = f"{naming.model(evidence.subject)}.generate(..., max_new_tokens={room})"
    remedies = [Sketch("Ask only for what fits", call, f"at most {count(room, 'new token')}")]
    if not paired and wanted and wanted < capacity:
        tokenizer = naming.tokenizer(evidence.subject)
        call = f"{tokenizer}(prompt, truncation=True, max_length={capacity - wanted})"
        code = f"{tokenizer}.truncation_side = 'left'\n{call}"
        remedies.append(Sketch("Or shorten the prompt", code, "drops the start of the prompt"))
    return about(offence, "generation runs off the end of the position table", [asked, why], remedies)


def _behind_cache(offence: Offence, asked: str) -> Claim:
    step, capacity = offence.trial.step, offence.capacity
    assert step is not None
    given, cache = offence.values.shape[-1] - step.cached, step.cache_argument
    why = (
        f"Why: the cache (`{cache}`) already holds {count(step.cached, 'position')}, this call adds "
        f"{given:,}, and the model has {capacity}."
    )
    stop = Sketch("Stop when the table is full", f"if {cache}.get_seq_length() >= {capacity}:\n    break")
    if given == 1:
        return about(offence, "the decoding loop runs off the end of the position table", [asked, why], [stop])
    twice = "If the cache has seen these tokens already, they are counted again at every step."
    last = Sketch("With a cache, pass only the new token", f"model(input_ids=input_ids[:, -1:], {cache}={cache})")
    return about(offence, "the cache and the input together are too long", [asked, f"{why} {twice}"], [last, stop])


def _remedies(evidence: Evidence, offence: Offence) -> list[Proposal]:
    subject, capacity = evidence.subject, offence.capacity
    target = "text_target=targets" if offence.field == "labels" else "texts"
    call = f"{naming.tokenizer(subject)}({target}, truncation=True, max_length={capacity})"
    if (own_way := evidence.adapter.truncation_code(naming.trainer(subject), capacity)) is not None:
        call = own_way
        if not evidence.adapter.trains:
            return [Sketch("Ask it to truncate", own_way, _cost(offence))]
        if not any(found.place.in_dataset for found in offence.with_rows):
            return _by_own_tokenizing(evidence, offence, own_way)
    if offence.field == "labels" and not is_integer(offence.trial.fields.get("input_ids")):
        # A transcript that is cut while its sound is whole teaches the model to stop early.
        by_hand = Sketch("Drop the long rows, or split them into shorter ones", f"len(row['labels']) <= {capacity}")
        return [drop_offending_rows(subject, offence, "Drop the long rows") or by_hand]
    title, lasting = f"Truncate to {capacity} tokens", f"Use `{call}`." if own_way else f"Tokenize with `{call}`."
    drop, truncation = drop_offending_rows(subject, offence, "Drop the long rows"), _truncation(evidence, offence)
    if truncation is None:
        return [Sketch(title, call, _cost(offence)), drop]
    if (sparing := _sparing(evidence, offence, truncation)) is not None:
        part = "the prompts" if sparing.in_prompt else "the longer text of each pair"
        if live := remedy(subject, f"{title}, by shortening {part}", sparing, cost=_cost(offence), lasting=lasting):
            return [live, drop]
    doubt = _what_a_cut_loses(evidence, offence)
    live = remedy(subject, title, truncation, cost=_cost(offence), lasting=lasting, doubt=doubt)
    cut = live or Sketch(title, call, _cost(offence))
    return [drop, cut] if doubt else [cut, drop]


def _by_own_tokenizing(evidence: Evidence, offence: Offence, code: str) -> list[Proposal]:
    """No column holds the ids that are too many, so only a setting can cut them."""
    subject, title = evidence.subject, f"Truncate to {offence.capacity} tokens"
    drop, by_hand = drop_offending_rows(subject, offence, "Drop the long rows"), Sketch(title, code, _cost(offence))
    if not evidence.adapter.cuts_long_texts:
        return [drop, Sketch("Have long rows left out from the start", code)]
    if (attribute := evidence.adapter.length_attribute) is None:
        return [drop, by_hand]
    action, lasting = CutTextsAt(attribute, offence.capacity), "Keep this line, right after loading the model."
    return [remedy(subject, title, action, cost=_cost(offence), lasting=lasting) or by_hand, drop]


def _what_a_cut_loses(evidence: Evidence, offence: Offence) -> str:
    if "start_positions" in offence.trial.fields and not offence.counts_padding:
        return "it may cut off the span that a row's answer points at"
    if _masks_a_prompt(evidence, offence):
        return "it cuts off the end of a row's answer, which teaches the model to stop early"
    return ""


def _masks_a_prompt(evidence: Evidence, offence: Offence) -> bool:
    trial, labels, row = offence.trial, offence.trial.integers("labels"), offence.batch_row or 0
    is_lined_up = labels is not None and labels.shape == offence.values.shape
    if labels is None or not is_lined_up or offence.counts_padding or not models.is_causal_lm(evidence.model):
        return False
    real = labels[row] if trial.attended is None else labels[row][trial.attended[row]]
    return bool((real[:2] == IGNORE_INDEX).all())


def _sparing(evidence: Evidence, offence: Offence, cut: Truncate) -> Truncate | None:
    """A cut that spares the answer, or the second text of a pair, if every long row has enough to give elsewhere."""
    if not cut.readers or "start_positions" in offence.trial.fields or offence.field != "input_ids":
        return None
    is_nested = any(reader.survey.columns[cut.keys[0]].depth > 1 for reader in cut.readers)
    if is_nested or any(affected.rows.count > MOST_ROWS_READ for affected in offence.with_rows):
        return None
    try:
        rows = [columns_of(row) for reader, long in cut.rows.items() for row in reader.examples(long.listed, False)]
    except OutOfTime:
        return None
    texts = [list(row[cut.keys[0]])[: int(sum(row[cut.mask])) if cut.mask in row else None] for row in rows]
    if _masks_a_prompt(evidence, offence):
        prompts = ([label != IGNORE_INDEX for label in [*row.get("labels", ()), 0]].index(True) for row in rows)
        has_room = all(
            prompt - (len(ids) - cut.length) >= SHORTEST_PART for prompt, ids in zip(prompts, texts, strict=True)
        )
        return dataclasses.replace(cut, in_prompt=True) if has_room else None
    separator = getattr(evidence.tokenizer, "sep_token_id", None)
    if not all(separator in ids[: -cut.closing - 1] for ids in texts):
        return None
    shorter = (min(first := ids.index(separator), len(ids) - first) for ids in texts)
    return dataclasses.replace(cut, separator=separator) if max(shorter) + SHORTEST_PART <= cut.length else None


def _cost(offence: Offence) -> str:
    found = offence.with_rows
    if offence.counts_padding or not found:
        return f"cuts whatever lies beyond {offence.capacity} tokens"
    summaries = (affected.reader.survey_of(affected.place.source).columns[affected.place.column] for affected in found)
    longest = max(summary.longest[0][0] for summary in summaries)
    rows = listing(share(affected.reader, affected.rows) for affected in found)
    return f"cuts {rows}, the longest by {count(longest - offence.capacity, 'token')}"


def _truncation(evidence: Evidence, offence: Offence) -> Truncate | None:
    trial, capacity = offence.trial, offence.capacity
    if offence.values is None or trial.split is None or len(offence.values.shape) != 2:
        return None
    paired = models.is_encoder_decoder(evidence.model)
    along = [name for name, values in trial.fields.items() if values.shape[:2] == offence.values.shape]
    along = [
        name for name in along if not paired or offence.refusal.in_decoder == name.startswith(("label", "decoder"))
    ]
    keys = list(dict.fromkeys(map(trial.key_of, [offence.field or "", *along])))
    mask = next((trial.key_of(name) for name in along if name.endswith("attention_mask")), None)
    are_stored = all(found.place.in_dataset and found.place.column == keys[0] for found in offence.with_rows)
    rows = {found.reader: found.rows for found in offence.with_rows if are_stored}
    return Truncate(keys, mask, capacity, _closing_length(evidence, offence, mask), rows)


def _closing_length(evidence: Evidence, offence: Offence, mask: str | None) -> int:
    """How many tokens, such as [SEP] or the end of the text, close the rows of the failing batch."""
    ids = offence.values
    if not is_integer(ids):
        return 0
    masks = (values for name, values in offence.trial.fields.items() if offence.trial.key_of(name) == mask)
    real = next(masks, ids != IGNORE_INDEX) != 0
    closers = closer_ids(evidence.tokenizer, evidence.model)
    return max(closing_tokens(row[kept].tolist(), closers) for row, kept in zip(ids, real, strict=True))
