"""Shrinking any config by what its settings are called."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import torch
import transformers

VOCABULARY = 211
FIRST_WORD = 40  # Special ids lie below it.
POSITIONS = 64
CLASSES = 5
MOST_PARAMETERS = 40_000_000

_DEPTH = re.compile(r"(num|n)_(hidden_|encoder_|decoder_)?(layers?|blocks)|(encoder|decoder)_layers")
_LENGTH = re.compile(r"n_positions|n_ctx|max_(\w+_)?position_embeddings|max_(source|target)_positions|max_seq_len\w*")
_COUNTS = {
    r"(?!type_)(\w+_)?vocab_size(_per_layer_input)?": VOCABULARY,
    r"(moe_)?(num|n)_(local_|routed_)?experts": 4,
    r"num_experts_per_tok(en)?|moe_top_?k|moe_k|top_k_experts|experts_per_token": 2,
    r"n_group|topk_group|first_k_dense_replace|num_dense_layers": 1,
    r"num_kv_shared_layers|attn_layer_offset": 0,
    r"attn_layer_period|expert_layer_period": 2,
    r"attention_window|(mamba_)?chunk_size": 8,
}
_WIDTHS = {
    r"(\w+_)?hidden_size|d_model|n_embd|dim|emb_dim|d_embed|embed_dim|embedding_(size|dim)|word_embed_proj_dim": 64,
    r"lru_width|pooler_hidden_size|projection_dim|(in|out)put_embedding_size": 64,
    r"\w*(intermediate|ffn|ff|inner)\w*_(size|dim)\w*|d_ff|dff|d_inner|n_inner|hidden_dim|mamba_d_ssm": 128,
    r"(num|n)_(attention_|query_)?heads?|\w+_attention_heads|mamba_(n|num)_heads": 4,
    r"\w*(key_value|kv)_heads|n_head_kv": 4,
    r"(\w+_)?head_dim|d_kv|d_head|kv_channels|\w+_lora_rank|(\w+_)?state_size|mamba_d_state": 16,
    r"mamba_(d_head|head_dim)": 32,
    r"rotary_dim": 8,
    r"(mamba_)?n_groups": 1,
}
_IF_UNSET = re.compile(r"vocab_size|head_dim|num_key_value_heads|num_experts_per_tok|n_routed_experts")
# Settings that follow from others are dropped, so that the config can work them out again.
_DERIVED = re.compile(
    r"id2label|label2id|num_labels|transformers_version|qk_head_dim|_name_or_path|out_features|out_indices|per_layer_config"
)


def tiny_models(class_name: str) -> Iterator[Any]:
    """Smaller and larger builds of a class, or the error that each met. The larger keeps the default widths."""
    kind = getattr(transformers, class_name)
    narrow = {**_COUNTS, **_WIDTHS}
    for patterns in (narrow, {**narrow, r"num_heads": 8}, {**narrow, r"\w*(key_value|kv)_heads": 2}, _COUNTS):
        try:
            settings = _shrunk(kind.config_class().to_dict(), patterns, {})
            yield _build(kind, kind.config_class(**settings, num_labels=CLASSES))
        except Exception as error:
            yield error


def _build(kind: Any, config: Any) -> Any:
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = 0
    with torch.device("meta"):
        blank = kind(config)
    if (size := sum(each.numel() for each in (*blank.parameters(), *blank.buffers()))) > MOST_PARAMETERS:
        raise MemoryError(f"still {size:,} parameters after shrinking")
    torch.manual_seed(0)
    return kind(config).train()


def _shrunk(settings: dict[str, Any], patterns: dict[str, int], special_ids: dict[int, int]) -> dict[str, Any]:
    depths = {value for name, value in settings.items() if _DEPTH.fullmatch(name) and type(value) is int}
    per_layer = {
        name: value
        for name, value in settings.items()
        if isinstance(value, list) and len(value) in depths and len(value) > 2 and "token" not in name
    }
    # A hybrid keeps one layer of each kind.
    kinds = [value for value in per_layer.values() if isinstance(value[0], str)]
    kept = sorted({0, *(value.index(each) for value in kinds for each in value)})[:4]
    kept = kept if len(kept) > 1 else [0, 1]
    small = {}
    for name, value in settings.items():
        if _DERIVED.fullmatch(name):
            continue
        if name in per_layer:
            value = [value[layer] for layer in kept]
        if isinstance(value, dict) and name.endswith(("config", "encoder", "decoder")):
            value = _shrunk(value, patterns, special_ids)
        elif re.search(r"token_(id|index)$|^(pad|eos|bos|unk|mask)_index$", name):
            value = _special_id(value[0] if isinstance(value, list) and value else value, special_ids)
        elif type(value) is int and _DEPTH.fullmatch(name):
            value = min(value, len(kept))
        elif type(value) is int and _LENGTH.fullmatch(name):
            value = min(value, POSITIONS)
        elif (type(value) is int and value > 0) or (value is None and _IF_UNSET.fullmatch(name)):
            sizes = [size for pattern, size in patterns.items() if re.fullmatch(pattern, name)]
            value = sizes[-1] if sizes and (value is None or value > sizes[-1] or "vocab" in name) else value
        elif name == "use_cache":  # as in training
            value = False
        if value is None and name in ("pad_token_id", "decoder_start_token_id"):
            value = 0
        small[name] = value
    if settings.get("is_encoder_decoder") and small.get("decoder_start_token_id") is None:
        small["decoder_start_token_id"] = 0
    if "patch_size" in small and "num_hidden_layers" in small and type(small.get("image_size")) is int:
        small["image_size"] = 4 * small["patch_size"] if type(small["patch_size"]) is int else small["image_size"]
    return small


def _special_id(value: Any, special_ids: dict[int, int]) -> Any:
    """Ids that were equal stay so, and ids that differed still do."""
    if type(value) is not int or value < 8:
        return value
    return special_ids.setdefault(value, 8 + len(special_ids))
