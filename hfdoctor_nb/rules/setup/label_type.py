"""The labels are floats where the loss needs integers, or the reverse.

## Why it happens

A classifier chooses its loss by the labels' type: floats mean multi-label, integers mean one class a row. pandas turns
a column of integers into floats as soon as one cell is empty. Multi-label and regression targets must be floats.

## Example

    Dataset.from_dict({"text": texts, "label": [0.0, 1.0, 2.0]})

## Fix

Cast class numbers to integers, and multi-label or regression targets to floats.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.trial import Trial
from hfdoctor_nb.fixes import data, modelling
from hfdoctor_nb.fixes.remedy import edit, lines
from hfdoctor_nb.report import Location
from hfdoctor_nb.rules.claim import Claim, data_remedy
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.tensors import is_float, is_integer

RAISES = (
    r"Target size|scalar type|be cast to|Found dtype|not implemented for|floating point type|batch_size|Long|target"
)
RANK = 35


def check(evidence: Evidence) -> Iterator[Claim]:
    heads = models.heads(evidence.model) if evidence.model is not None else []
    for trial in evidence.trials if heads else ():
        labels, width = trial.fields.get("labels"), models.rows_of(heads[-1])
        if not isinstance(labels, torch.Tensor) or not (
            trial.outcome.error or (trial.is_failure and evidence.error_says(RAISES))
        ):
            continue
        one_for_each_class = labels.dim() == 2 and labels.shape[1] == width
        if is_float(labels) and width > 1 and not one_for_each_class and labels.isfinite().all():
            yield _floats_for_classes(evidence, trial, labels, width)
            return
        if is_integer(labels) and one_for_each_class and width > 1 and ((labels == 0) | (labels == 1)).all():
            why = (
                f"Each row has {width} labels of 0 or 1, which is multi-label classification. Its loss needs floats, "
                "and these are integers."
            )
            yield _claim(
                evidence, trial, "multi-label targets are integers", why, "float", "multi_label_classification"
            )
            return


def _floats_for_classes(evidence: Evidence, trial: Trial, labels: torch.Tensor, width: int) -> Claim:
    if (labels == labels.round()).all():
        why = (
            f"The labels are class numbers stored as floats. For floats the model expects {width} targets a row, as "
            "in multi-label classification; a class must be an integer."
        )
        return _claim(evidence, trial, "class labels are floats", why, "long", "single_label_classification")
    why = f"The labels are fractions, as in regression, but the head has {width} outputs."
    remedy = edit(
        "Load the model for regression", "AutoModelForSequenceClassification.from_pretrained(name, num_labels=1)"
    )
    return Claim("a classifier gets regression targets", [why], [remedy], location=Location("labels"), trial=trial)


def _claim(evidence: Evidence, trial: Trial, title: str, why: str, cast: str, problem_type: str) -> Claim:
    subject, entry = evidence.subject, data.batch_entry(trial.key_of("labels"))
    code = data.after_collating(subject, subject.splits, f"{entry} = {entry}.{cast}()")
    if code and hasattr(models.config_of(subject.model), "problem_type"):  # The first batch has fixed it in the config.
        code = lines(code, f"{modelling.pretrained_name(subject)}.config.problem_type = {problem_type!r}")
    kind = "int" if cast == "long" else "float"
    heading, lasting = f"Cast the labels to {kind}", f"Store them with `{kind}(...)`, or `astype({kind})` in pandas."
    remedy = data_remedy(heading, code, lasting=lasting) or edit(heading, f"labels = labels.{cast}()")
    return Claim(title, [why], [remedy], basis="reproduced", location=Location("labels"), trial=trial)
