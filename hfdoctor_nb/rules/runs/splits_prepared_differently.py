"""The held-out inputs are not prepared as the training inputs are.

## Why it happens

One split is scaled or normalized and the other is not, or the two went through different tokenizers. It is suspected
when the values' spread differs threefold or their mean by two spreads, or when most held-out tokens never occur in
training although the training rows share theirs. The same goes for inputs that the trained model is given directly, if
none of a cell's calls has the trained scale.

## Example

    train_x = scaler.fit_transform(train_x)  # and valid_x as it is

## Fix

Prepare every split with one function, and with the training data's statistics.
"""

import numpy as np

from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.kit import Claim, Claims, Evidence, Rule, Sketch
from hfdoctor_nb.watch.scales import Scale

FEWEST_ROWS = 30
_SAME_PREPROCESSING = Sketch(
    "Give it the same preprocessing, with the training data's statistics", "valid = (valid - train_mean) / train_std"
)


@Rule("splits-prepared-differently", before=["labels-differ-between-splits"])
def check(evidence: Evidence) -> Claims:
    yield from list(_between_splits(evidence)) or _in_use(evidence)


def _in_use(evidence: Evidence) -> Claims:
    run, usage = evidence.activity.run, evidence.activity.usage
    if (run is None or run.is_over) and (given := usage.other_scale()):
        trained = Scale.pooled(usage.trained_scales)
        title, found = "the model is used on inputs of another scale", _scales(trained, given, "later")
        yield Claim(title, [found], [_SAME_PREPROCESSING], "warning", "suspected")


def _between_splits(evidence: Evidence) -> Claims:
    if (data := facts.profiled_training_data(evidence)) is None:
        return
    for reader, profile in facts.profiled_held_out(evidence):
        if (
            len((train := data[1]).sample) < FEWEST_ROWS
            or len(profile.sample) < FEWEST_ROWS // 2
            or profile.main != train.main
        ):
            continue
        name, is_text = reader.split.name, train.is_tokens and train.main.endswith("input_ids")
        if is_text and (found := _other_tokens(train.sample, profile.sample, name)):
            by_hand = Sketch(
                "Tokenize every split with the same tokenizer", "data = data.map(tokenize)  # a DatasetDict"
            )
        elif not train.is_tokens and (found := _other_scale(train.sample, profile.sample, name)):
            by_hand = _SAME_PREPROCESSING
        else:
            continue
        yield Claim(
            f"the {name} data is prepared differently from the training data",
            [found],
            [by_hand],
            "warning",
            "suspected",
        )


def _other_tokens(train: list[np.ndarray], held_out: list[np.ndarray], name: str) -> str:
    half, rest, theirs = (np.concatenate(rows) for rows in (train[::2], train[1::2], held_out))
    usual, found = np.isin(rest, half).mean(), np.isin(theirs, np.concatenate([half, rest])).mean()
    if usual < 0.6 or found > usual / 3:
        return ""
    return (
        f"Only {found:.0%} of the {name} data's token ids occur in the training rows, which share {usual:.0%} of their "
        "own. It may come from a different tokenizer or vocabulary."
    )


def _other_scale(train: list[np.ndarray], held_out: list[np.ndarray], name: str) -> str:
    ours, theirs = Scale.of(train), Scale.of(held_out)
    return "" if ours is None or theirs is None or ours.is_like(theirs) else _scales(ours, theirs, name)


def _scales(ours: Scale, theirs: Scale, name: str) -> str:
    return (
        f"The sampled training inputs have mean {ours.mean:.3g} and standard deviation {ours.spread:.3g}, and the "
        f"{name} inputs {theirs.mean:.3g} and {theirs.spread:.3g}. One may lack the other's scaling or normalization."
    )
