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

import re
from collections.abc import Iterator

import torch

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.trial import Trial
from hfdoctor_nb.fixes import data, modelling
from hfdoctor_nb.fixes.remedy import Remedy, edit, lines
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
        if not isinstance(labels, torch.Tensor) or not _loss_refuses(evidence, trial):
            continue
        if _has_other_width(evidence, labels, width):
            yield _other_width(evidence, trial, labels, heads[-1])
            return
        if is_integer(labels) and width == 1 and evidence.error_says("Found dtype|be cast to"):
            why = (
                "The head has one output, so its loss needs float targets, and these are integers. If they are "
                "classes, load the model with one output for each (`num_labels`) instead."
            )
            yield _claim(
                evidence, trial, "the targets are integers, and the loss needs floats", why, "float", "regression"
            )
            return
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


def _loss_refuses(evidence: Evidence, trial: Trial) -> bool:
    """An error about anything else, or an op that the replay lacks, says nothing about the labels."""
    replayed = re.search(rf"{RAISES}|dtype|size of tensor|shape|broadcast", trial.outcome.error or "")
    return bool((replayed and not trial.outcome.error_is_ours) or (trial.is_failure and evidence.error_says(RAISES)))


def _has_other_width(evidence: Evidence, labels: torch.Tensor, width: int) -> bool:
    one_a_row = re.search(r"For(Sequence|Image|Audio)Classification", type(models.task_model(evidence.model)).__name__)
    is_vector = labels.dim() == 2 and labels.shape[1] not in (1, width)
    return bool(one_a_row and is_vector and ((labels == 0) | (labels == 1)).all())


def _other_width(evidence: Evidence, trial: Trial, labels: torch.Tensor, head: torch.nn.Module) -> Claim:
    subject, wanted = evidence.subject, labels.shape[1]
    why = (
        f"Each row has {wanted} labels of 0 or 1, as in multi-label classification, but the head was built with "
        f"`num_labels={models.rows_of(head)}`. It needs one output for each label."
    )
    title, cost = f"Give the head {wanted} outputs", "starts the head afresh"
    lasting = f"Load the model with `num_labels={wanted}, problem_type='multi_label_classification'`."
    remedy = Remedy(title, modelling.widen_head(subject, head, wanted), cost, lasting)
    if not is_float(labels):
        call = f"from_pretrained(name, num_labels={wanted}, problem_type='multi_label_classification')"
        remedy = edit(f"{title}, and store the labels as floats", call, cost)
    return Claim(
        "the head does not have one output for each label", [why], [remedy], location=Location("labels"), trial=trial
    )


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
    # Where the model computes the loss, the first batch has fixed its kind in the config.
    if code and "labels" in trial.program.model_inputs and hasattr(models.config_of(subject.model), "problem_type"):
        code = lines(code, f"{modelling.pretrained_name(subject)}.config.problem_type = {problem_type!r}")
    kind = "int" if cast == "long" else "float"
    heading, lasting = f"Cast the labels to {kind}", f"Store them with `{kind}(...)`, or `astype({kind})` in pandas."
    remedy = data_remedy(heading, code, lasting=lasting) or edit(heading, f"labels = labels.{cast}()")
    return Claim(title, [why], [remedy], basis="reproduced", location=Location("labels"), trial=trial)
