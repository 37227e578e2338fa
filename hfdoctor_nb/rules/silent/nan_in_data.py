"""A feature or a target is NaN or infinite in some rows.

## Why it happens

An empty cell in a numeric column becomes NaN. One such row makes the loss NaN, and after that step every weight. The
Trainer logs that loss as 0. If it reaches `BCELoss`, the device asserts. A lower learning rate does not help.

## Example

    frame["price"] = (frame["price"] - frame["price"].mean()) / frame["price"].std()  # one price is missing

## Fix

Drop those rows or fill them in, and load the model afresh if it has trained on them.
"""

import functools

import torch

from hfdoctor_nb.evidence.error_kinds import REFUSED_VALUE
from hfdoctor_nb.evidence.places import by_split
from hfdoctor_nb.exhibits import Offender
from hfdoctor_nb.fixes.actions.datasets import Drop, Keep
from hfdoctor_nb.rules.kit import Claim, Claims, Evidence, Offence, Reader, Rule, Sketch, Spot, Trial, place_in
from hfdoctor_nb.rules.mending import drop_rows
from hfdoctor_nb.scan.reader import Place, share
from hfdoctor_nb.scan.survey import Rows
from hfdoctor_nb.subject.limits import is_mask
from hfdoctor_nb.subject.tensors import Spec, extent_of
from hfdoctor_nb.subject.weights import first_nan_parameter


def _is_nan(offence: Offence) -> bool:
    return offence.refusal.kind == "probability" and offence.refusal.value != offence.refusal.value


@Rule("nan-in-data", explains=[REFUSED_VALUE], before=["bce-out-of-range", "half-weights-nan"], takes=_is_nan)
def check(evidence: Evidence) -> Claims:
    for trial in evidence.trials:
        for field, values in trial.fields.items():
            has_rows = values.dtype.is_floating_point and values.shape and not is_mask(field)
            if has_rows and (rows := extent_of(values).non_finite_rows) and _does_harm(evidence, trial, field):
                yield _claim(evidence, trial, field, rows)
                return


def _does_harm(evidence: Evidence, trial: Trial, field: str) -> bool:
    """Of recorded images no values are left to follow, so there the run must have shown it."""
    run = evidence.activity.run
    return bool(run and run.went_nan) if isinstance(trial.fields[field], Spec) else _reaches_the_loss(trial, field)


def _reaches_the_loss(trial: Trial, field: str) -> bool:
    """A model may mask or replace NaN on purpose."""
    outcome = trial.outcome
    if any(check.nan_field == field for check in outcome.probabilities) or any(
        refusal.field == field for refusal in outcome.refusals
    ):
        return True
    losses = outcome.operands_of("loss")
    return losses[0].nan_field == field if losses else field == "labels"


def _rows(reader: Reader, place: Place) -> Rows:
    summary = reader.survey_of(place.source).columns.get(place.column)
    return Rows() if summary is None else summary.non_finite


def _kind_of(values: torch.Tensor | Spec, row: int) -> str:
    return "NaN or infinite" if isinstance(values, Spec) else "NaN" if values[row].isnan().any() else "infinite"


def _claim(evidence: Evidence, trial: Trial, field: str, batch_rows: tuple[int, ...]) -> Claim:
    places = [
        (reader, place) for reader in evidence.readers if (place := reader.place_of(trial.key_of(field))) is not None
    ]
    found = [(reader, place, rows) for reader, place in places if (rows := _rows(reader, place))]
    own = next(((reader, rows) for reader, _, rows in found if reader.split is trial.split), None)
    value = _kind_of(trial.fields[field], batch_rows[0])
    asserts = any(check.nan_field == field for check in trial.outcome.probabilities) or bool(trial.outcome.refusals)
    spreads = "One such row makes the loss NaN, and then every weight. The Trainer logs that loss as 0."
    effect = "It reaches `BCELoss`, which refuses it." if asserts else spreads
    ruined = first_nan_parameter(evidence.model) is not None
    paragraphs = [
        f"`{field}` is {value} in {share(*own) if own else 'this batch'}. {effect}",
        "The weights are NaN already: load the model afresh before you train again." if ruined else "",
    ]

    def keep(reader: Reader, place: Place) -> Keep | None:
        scalar = place.in_dataset and not reader.survey.columns[place.column].depth
        return Keep(place.column, "abs({0}) < float('inf')") if scalar else None

    drops = [Drop(reader, rows, keep(reader, place)) for reader, place, rows in found]
    lasting = "Call `dropna()` or `fillna(...)` where you load the data."
    doubt = "the weights are NaN already, and dropping rows does not bring them back" if ruined else ""
    live = drop_rows(evidence.subject, "Drop those rows", drops, lasting, doubt)
    fill = Sketch(
        "Or fill them in" if live else "Drop or fill those values",
        f"frame[{field!r}] = frame[{field!r}].fillna(frame[{field!r}].median())",
    )
    splits = by_split((reader, rows) for reader, _, rows in found)
    location = place_in(trial, field, batch_rows[0], None, own[1] if own else None, by_split=splits)
    offenders = tuple(Offender(field, row) for row in batch_rows)
    at, harm = Spot(location, trial, offenders=offenders), functools.partial(_is_not_finite, trial.key_of(field))
    return Claim(f"`{field}` holds {value} values", paragraphs, [live, fill], at=at, harm=harm)


def _is_not_finite(key: str, evidence: Evidence) -> str:
    places = [(reader, place) for reader in evidence.readers if (place := reader.place_of(key)) is not None]
    return (
        "" if places and not any(_rows(*pair) for pair in places) else f"`{key}` still holds values that are not finite"
    )
