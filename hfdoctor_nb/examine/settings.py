"""The tokenizer, the config and the live modules side by side, and the full configs."""

from __future__ import annotations

import enum
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from hfdoctor_nb import internals
from hfdoctor_nb.exhibits import Configs, Setting
from hfdoctor_nb.subject import checkpoints, limits, models
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.tokenizers import SPECIAL_ROLES, length_limit

LONGEST_VALUE = 20_000  # Few chat templates are longer.
_SECRET = re.compile(r"(hub|auth|access|api)_?(token|key)$|^token$|password|secret")
_OF_TOKENIZER = (
    "name_or_path",
    "model_max_length",
    "model_input_names",
    "padding_side",
    "truncation_side",
    "vocab_size",
    "chat_template",
    *SPECIAL_ROLES,
    *(f"{role}_id" for role in SPECIAL_ROLES),
)
# A config keeps these under private names, or works them out.
_OF_CONFIG = {"num_labels": "num_labels", "model_type": "model_type", "attn_implementation": internals.ATTENTION_KERNEL}


def configs_of(subject: Subject, found: Collection[str] = ()) -> Configs:
    """`found` has the codes of the report's findings."""
    tokenizer, sections = subject.tokenizer, {}
    if tokenizer is not None:
        own = {name: getattr(tokenizer, name, None) for name in _OF_TOKENIZER}
        sections["Tokenizer"] = {"class": type(tokenizer).__name__, **own, **tokenizer.special_tokens_map}
    if subject.has_model and (config := models.config_of(subject.model)) is not None:
        derived = {name: getattr(config, source) for name, source in _OF_CONFIG.items() if hasattr(config, source)}
        sections["Model config"] = vars(config) | derived
    if subject.has_model and (generation := getattr(models.task_model(subject.model), "generation_config", None)):
        entries = getattr(generation, "__dict__", {}).items()
        sections["Generation config"] = {name: value for name, value in entries if value is not None}
    for name, adapter in getattr(subject.adapter.model, "peft_config", {}).items():
        sections[f"Adapter {name}"] = vars(adapter)
    if settings := subject.adapter.settings:
        sections["Training arguments"] = dict(settings)
    texts = {title: entries for title, values in sections.items() if (entries := _section(values))}
    return Configs(tuple(_settings(subject, "tokenizer-of-other-model" in found)) if subject.has_model else (), texts)


def _section(values: dict[str, Any]) -> dict[str, str]:
    public = (name for name in values if not name.startswith("_") or name == internals.CHECKPOINT_NAME)
    return {name: _text(values[name]) for name in sorted(public) if not _SECRET.search(name)}


def _text(value: Any) -> str:
    try:
        text = str(value.value if isinstance(value, enum.Enum) else value)
    except Exception:
        text = f"({type(value).__name__}, which cannot be printed)"
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 1] + "…"


def _row(name: str, tokenizer: Any, config: Any, modules: Any, disagrees: Any = False) -> Setting:
    tokenizer, config, modules = (None if value is None else _text(value) for value in (tokenizer, config, modules))
    return Setting(name, tokenizer, config, modules, bool(disagrees))


def _differ(*values: Any) -> bool:
    return len({value for value in values if value is not None}) > 1


def _settings(subject: Subject, is_other_tokenizer: bool) -> list[Setting]:
    model, tokenizer = subject.model, subject.tokenizer
    table, positions = models.token_table(model), list(models.position_tables(model).values())
    rows, size = table is not None and models.rows_of(table) or None, None if tokenizer is None else len(tokenizer)
    configured = models.setting(model, "vocab_size")
    is_misfit = size and rows and not size <= rows <= size + limits.MOST_SPARE_ROWS
    source, checkpoint = getattr(tokenizer, "name_or_path", None) or None, checkpoints.checkpoint_of(model)
    found = [
        _row("Vocabulary size", size, configured, rows, is_misfit or _differ(configured, rows)),
        _row("Loaded from", source, checkpoint, None, is_other_tokenizer),
    ]
    for title, name in (("Pad id", "pad_token_id"), ("Start id", "bos_token_id"), ("End id", "eos_token_id")):
        own, given = getattr(tokenizer, name, None), models.setting(model, name)
        live = getattr(table, "padding_idx", None) if name == "pad_token_id" else None
        stated = own if own in _as_list(given) else _as_list(given)[0]
        is_no_token = size and isinstance(stated, int) and stated >= size
        found.append(_row(title, own, given, live, _differ(own, stated, live) or is_no_token))
    capacity = min((limits.usual_capacity(model, position_table) for position_table in positions), default=None)
    longest, setting = length_limit(tokenizer), models.position_setting(model)
    stated = setting and models.setting(model, setting)
    stale = stated and positions and stated > max(map(models.rows_of, positions))
    found.append(
        _row("Maximum length", longest, stated, capacity, stale or (longest and capacity and longest > capacity))
    )
    if models.vocabulary_head(model) is None and (heads := models.heads(model)):
        classes, width = models.setting(model, "num_labels"), models.rows_of(heads[-1])
        own_head = models.task_model(model) is not models.pretrained_in(model)
        found.append(
            _row("Classes", None, None if own_head else classes, width, not own_head and _differ(classes, width))
        )
    found.append(_row("Padding side", getattr(tokenizer, "padding_side", None), None, None))
    kinds = Counter(str(parameter.dtype).removeprefix("torch.") for parameter in model.parameters())
    saved = vars(models.config_of(model) or subject).get("dtype")
    found.append(_row("Weights' type", None, saved and str(saved).removeprefix("torch."), ", ".join(kinds) or None))
    return [row for row in found if row.tokenizer or row.config or row.modules]


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) and value else [value]
