"""A label is not one of the classes that the model's head has.

## Why it happens

- **Too few classes.** `num_labels` is smaller than the number of classes. It is 2 unless you pass it to
  `from_pretrained`.
- **Numbering.** The labels start at 1, or have gaps in their numbering.
- **No label.** Unlabelled rows or padding are negative, like the -1 in GLUE's test splits. Only -100 is ignored.
- **Another ignore value.** The labels are masked with one value, and the loss's `ignore_index` is another.
- **Padded tags.** Tags are padded with the tokenizer's pad id, and should be padded with -100.

More classes are the right fix only for the first. A fused loss, such as SFTTrainer's, checks no label, and trains on
whatever lies at that offset without an error.

## Example

    model = AutoModelForSequenceClassification.from_pretrained(name)  # 2 classes, for labels 0, 1 and 2

## Fix

Labels must run from 0 to `num_labels - 1`, with -100 for what the loss should skip.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import mean

from torch import nn

from hfdoctor_nb.evidence.error_kinds import REFUSED_VALUE
from hfdoctor_nb.evidence.offence import Affected
from hfdoctor_nb.fixes import naming
from hfdoctor_nb.fixes.actions.datasets import RemoveColumn
from hfdoctor_nb.fixes.actions.labels import Renumber
from hfdoctor_nb.fixes.actions.modules import ResizeHead
from hfdoctor_nb.fixes.effects import Aspect
from hfdoctor_nb.fixes.remedy import Remedy
from hfdoctor_nb.fixes.script import Action
from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.kit import Claim, Claims, Evidence, Offence, Proposal, Rule, Sketch, about, one_for_each, remedy
from hfdoctor_nb.rules.mending import accepting, drop_offending_rows, in_batches
from hfdoctor_nb.scan.reader import share
from hfdoctor_nb.subject import limits, models
from hfdoctor_nb.subject.tensors import IGNORE_INDEX
from hfdoctor_nb.wording import count, listing

MOST_CLASSES_SPELLED_OUT = 40
FEWEST_ROWS_OF_A_CLASS = 4
RISK_TAKEN = 0.001
FAR_BEYOND = 4  # a lone value this far past the last class is a marker, and no class


def _is_a_class(offence: Offence) -> bool:
    is_label = offence.field in limits.LABEL_FIELDS
    if not offence.is_from_the_batch or offence.refusal.op == "embedding":
        return offence.is_from_the_batch and offence.is_token_lookup and is_label
    return (offence.is_in_a_loss or is_label) and not (
        _chooses_a_place(offence) or facts.classes_of_fitting_head(offence)
    )


def _chooses_a_place(offence: Offence) -> bool:
    """Whether the classes are places in the sequence, as in question answering."""
    ids, module = offence.trial.fields.get("input_ids"), offence.module
    head_is_the_limit = isinstance(module, nn.Linear) and models.rows_of(module) == offence.limit
    past_the_end = ids is not None and offence.limit == ids.shape[-1] and offence.value > 0
    return past_the_end and offence.position is None and not head_is_the_limit


@Rule("label-out-of-range", explains=[REFUSED_VALUE], before=["index-out-of-range"], takes=_is_a_class)
def check(evidence: Evidence) -> Claims:
    for offence in one_for_each(evidence.offences, lambda offence: (offence.field, offence.value < 0)):
        labels = _Labels(evidence, offence)
        causes = (labels.padding, labels.shifted, labels.renumbered, labels.marker, labels.unseen_class, labels.too_few)
        yield next(claim for cause in causes if (claim := cause()) is not None)


def _filter_code(evidence: Evidence, offence: Offence) -> str:
    (low, high, _), split = offence.blamed_span, offence.trial.split
    dataset, key = naming.dataset(evidence.subject, split), offence.trial.key_of(offence.field or "")
    column = key if key.isdigit() else repr(offence.own.place.column if offence.own else "label")
    test = accepting(f"row[{column}]", low, high)
    if split is None or split.is_arrow:
        return f"{dataset} = {dataset}.filter(lambda row: {test})"
    return f"{dataset} = [row for row in {dataset} if {test}]"


@dataclass
class _Labels:
    """Each cause gives a claim if the labels' distribution bears it out. The first to do so wins."""

    evidence: Evidence
    offence: Offence

    def _counts_in(self, affected: Affected) -> Counter[int]:
        summary = affected.reader.survey_of(affected.place.source).columns.get(affected.place.column)
        return summary.distinct if summary is not None and summary.distinct is not None else Counter()

    @cached_property
    def seen(self) -> list[int]:
        """Every label in the data, or failing that in the batch. Negative ones have a claim of their own."""
        found = set(self.offence.values.unique().tolist()).union(*map(self._counts_in, self.offence.affected))
        labels = sorted(value + self.offence.shift for value in found - {self.offence.span[2], IGNORE_INDEX})
        return labels if self.offence.value < 0 else [label for label in labels if label >= 0]

    @property
    def classes(self) -> int:
        return self.offence.limit

    @property
    def _has_fixed_numbers(self) -> bool:
        """The user's code shifts the labels, or the loss ignores a number that a class would get."""
        return bool(self.offence.shift) or self.offence.span[2] in range(self.classes)

    @property
    def per_token(self) -> bool:
        return self.offence.position is not None

    @property
    def head(self) -> nn.Module | None:
        module = self.offence.module
        return module if isinstance(module, nn.Linear) and models.rows_of(module) == self.classes else None

    @property
    def _is_built_by_hand(self) -> bool:
        """Whether the head's width is set by something else than a transformers model's `num_labels`."""
        pretrained = models.pretrained_in(self.evidence.model)
        is_inside = pretrained is not None and models.module_name(pretrained, self.head) is not None
        return not is_inside or models.is_custom(pretrained)

    def _claim(self, title: str, why: str, *remedies: Proposal) -> Claim:
        offence = self.offence
        holder = offence.refuser if offence.refusal.module else "The loss"
        unit = "rows" if offence.refusal.op == "embedding" else "classes"
        given = "gets" if offence.shift else f"`{offence.field}` holds"
        asked = f"{holder} has {self.classes} {unit} (0 to {self.classes - 1}), and {given} {offence.value}."
        paragraphs = [asked, f"Why: {why}"]
        if self.evidence.adapter.has_fused_loss and not offence.trial.is_failure:
            paragraphs.append(
                "This Trainer's fused loss checks no label: it raises nothing and trains on a wrong target."
            )
        return about(offence, title, paragraphs, remedies)

    def _ignore(self, title: str, value: int, lasting: str, doubt: str = "", cost: str = "") -> Remedy | None:
        """In the batches, which also covers what the collator brings in."""
        ignore, changes = self.offence.span[2], (Aspect.VALUES, Aspect.IGNORED)
        masked = in_batches(
            self.offence, lambda labels: f"{labels}.masked_fill({labels} == {value}, {ignore})", changes
        )
        return remedy(self.evidence.subject, title, masked, cost=cost, lasting=lasting, doubt=doubt)

    def padding(self) -> Claim | None:
        offence, ignore = self.offence, self.offence.span[2]
        if not offence.only_on_padding or offence.value < 0 or ignore is None:
            return None
        is_pad = offence.value == getattr(self.evidence.tokenizer, "pad_token_id", None)
        filler = f"the tokenizer's `pad_token_id` ({offence.value})" if is_pad else str(offence.value)
        why = f"the labels are padded with {filler}. The loss skips only {ignore}, its `ignore_index`."
        title, lasting = f"Pad the labels with {ignore}", f"Use `padding_value={ignore}` for the labels."
        live = self._ignore(title, offence.value, lasting)
        return self._claim(
            "the labels are padded with a token id", why, live or Sketch(title, f"padding_value={ignore}")
        )

    def shifted(self) -> Claim | None:
        seen, classes = self.seen, self.classes
        start = seen[0] if seen else 0
        from_one = start == 1 and (seen[-1] == classes or (seen[-1] > classes and len(seen) == seen[-1]))
        signed = start < 0 and seen == list(range(start, start + classes)) and not self.per_token and classes > 2
        if not (from_one or (signed and not self._is_rare(start))) or self._has_fixed_numbers:
            return None
        last, sign = seen[-1] - start, "-" if start > 0 else "+"
        why = f"the labels run from {start} to {seen[-1]}, but classes are counted from 0 to {last}."
        if last < classes and from_one:
            why += " Adding a class would stop the crash and leave class 0 without any rows."
        step = f"{sign} {abs(start)}"
        title = "Subtract 1 from every label" if from_one else f"Add {-start} to every label"
        live = self._renumber(title, range(start, seen[-1] + 1), f"Write `label {step}` where you prepare the data.")
        return self._claim(f"the labels are counted from {start}", why, live or Sketch(title, f"label = label {step}"))

    @cached_property
    def _counts(self) -> Counter[int]:
        return sum(map(self._counts_in, self.offence.affected), Counter[int]())

    def _is_rare(self, label: int) -> bool:
        """`num_labels=len(set(labels))` counts a stray -1 too, which has far fewer rows than any class."""
        counts = self._counts
        return len(self.seen) > 3 and 5 * counts[label] < min(counts[other] for other in self.seen if other != label)

    def renumbered(self) -> Claim | None:
        seen, classes = self.seen, self.classes
        plus_minus = seen == [-1, 1] and classes == 2 and not self.per_token
        is_spread_out = len(seen) > 1 and seen[-1] >= 2 * max(len(seen), classes)
        sparse = is_spread_out and len(seen) != classes and not self._lone_outlier
        stepped = len(seen) > 2 and len(steps := {b - a for a, b in pairwise(seen)}) == 1 and steps != {1}
        gaps = bool(seen) and seen[0] >= 0 and (len(seen) == classes or sparse or stepped) and seen[-1] >= len(seen)
        if self.per_token and self._lone_outlier:  # Such as the 255 of a segmentation map.
            return None
        if not (gaps or plus_minus) or self._has_fixed_numbers or len(seen) > 25 * MOST_CLASSES_SPELLED_OUT:
            return None
        why = (
            f"the data has {len(seen)} different labels ({listing(seen)}), but they are not numbered 0 to "
            f"{len(seen) - 1}. A label is a place in the head's output, so the numbering must have no gaps."
        )
        title, lasting = "Number the labels from 0", "Map the labels in the same way where you prepare the data."
        by_hand = Sketch(title, "label2id = {label: number for number, label in enumerate(sorted(set(labels)))}")
        live = self._renumber(title, seen, lasting) if len(seen) <= MOST_CLASSES_SPELLED_OUT else None
        return self._claim("the labels' numbering has gaps", why, live or by_hand)

    @property
    def _lone_outlier(self) -> bool:
        beyond = [value for value in self.seen if value >= self.classes]
        return len(beyond) == 1 and beyond[0] >= self.classes + FAR_BEYOND and self.seen[0] == 0

    def marker(self) -> Claim | None:
        offence, value, ignore = self.offence, self.offence.value, self.offence.span[2]
        if value >= 0 and not self._lone_outlier:
            return None
        if offence.shift:
            return self._shifted_out()
        if (self.per_token or value == IGNORE_INDEX) and ignore is not None:
            why = f"the data marks what to ignore with {value}, but the loss's `ignore_index` is {ignore}."
            title, lasting = (
                f"Use {ignore} in place of {value}",
                f"Write {ignore} in the labels, or pass `ignore_index={value}`.",
            )
            live = self._ignore(title, value, lasting)
            by_hand = Sketch("Tell the loss which value to ignore", f"CrossEntropyLoss(ignore_index={value})")
            return self._claim(f"{value} is not the value that the loss ignores", why, live or by_hand)
        own = offence.own
        if own is not None and own.rows.count == own.place.source.rows_read:
            return self._unlabelled_split(own)
        meaning = "usually marks" if value < 0 else "lies far beyond the others, so it is probably a typo or marks"
        why = (
            f"{value} is no class: it {meaning} a row without a label. More classes would not help; "
            "filter these rows out, or set their label to -100, which the loss ignores."
        )
        if self.seen == [-1, 0, 1]:
            why += " If -1 is a class of its own, such as 'negative', add 1 to every label and use `num_labels=3`."
        title = "Drop the rows without a label"
        by_hand = Sketch(title, _filter_code(self.evidence, offence))
        doubt = f"{value} is as common as a class, so it may be one" if self._is_as_common_as_a_class(value) else ""
        drop = drop_offending_rows(self.evidence.subject, offence, title, doubt)
        skip = self._skip_rows(doubt) if drop is None or drop.effects.gap else None
        values = [label for label in self.seen if label < 0] if value < 0 else [value]
        remedies = (self._drop_with_strays(doubt), skip, drop or (None if skip else by_hand))
        return self._claim(f"some rows are labelled {listing(values)}", why, *remedies)

    def _drop_with_strays(self, doubt: str) -> Remedy | None:
        """Where the labels beyond the last class are no class either, one fix can leave a run that works."""
        beyond = {label: rows for label, rows in self._counts.items() if label >= self.classes}
        are_strays = sum(beyond.values()) < FEWEST_ROWS_OF_A_CLASS or min(beyond) >= self.classes + FAR_BEYOND
        if self.offence.value >= 0 or not beyond or not are_strays or self.offence.span[2] in beyond:
            return None
        title = f"Drop those rows, and the ones labelled {listing(sorted(beyond))}"
        return drop_offending_rows(self.evidence.subject, replace(self.offence, is_two_sided=True), title, doubt)

    def _shifted_out(self) -> Claim:
        offence, title = self.offence, "the labels are shifted out of range"
        step = f"adds {offence.shift}" if offence.shift > 0 else f"subtracts {-offence.shift}"
        why = f"the data holds {offence.value - offence.shift}, and your code {step} before the loss."
        if all(0 <= label - offence.shift < self.classes for label in self.seen):
            return self._claim(title, why, Sketch("Pass the labels as they are", "loss_fn(logits, labels)"))
        drop = drop_offending_rows(self.evidence.subject, offence, "Drop the rows that hold it")
        why += " Other labels need that shift."
        return self._claim(
            title, why, drop or Sketch("Drop or relabel those rows", _filter_code(self.evidence, offence))
        )

    def _is_as_common_as_a_class(self, label: int) -> bool:
        others = [rows for other, rows in self._counts.items() if 0 <= other < self.classes]
        return bool(others) and self._counts[label] >= max(FEWEST_ROWS_OF_A_CLASS, 0.75 * mean(others))

    def _skip_rows(self, doubt: str) -> Remedy | None:
        """For a loader that cannot be built again. A batch with no other label would have a loss of NaN."""
        offence = self.offence
        if offence.span[2] is None or not offence.with_rows:
            return None
        for affected in offence.with_rows:
            split, size = affected.reader.split, affected.place.source.rows_read
            smallest = size % split.batch_size or split.batch_size
            if affected.rows.count >= smallest and (affected.rows.count / size) ** smallest > RISK_TAKEN:
                doubt = doubt or "a batch may then have no label at all, which makes the loss NaN"
        cost = f"the loss skips {listing(share(affected.reader, affected.rows) for affected in offence.with_rows)}"
        lasting = "Filter those rows out where you prepare the data."
        return self._ignore("Have the loss ignore the rows without a label", offence.value, lasting, doubt, cost)

    def _unlabelled_split(self, own: Affected) -> Claim:
        split = own.reader.split
        why = (
            f"every {split.name} row is labelled {self.offence.value}, as in a hidden test set, and a loss is "
            "computed whenever labels are given."
        )
        title, cost = "Predict without the labels", "no loss or metrics for this split"
        removal = RemoveColumn([] if split.is_training else [own.reader], own.place.column)
        live = remedy(self.evidence.subject, title, removal, cost=cost, lasting="Remove the column before predicting.")
        by_hand = Sketch(title, f"batch.pop({self.offence.field!r})", cost)
        return self._claim(f"the {split.name} data has no real labels", why, live or by_hand)

    def unseen_class(self) -> Claim | None:
        train = next((affected for affected in self.offence.affected if affected.reader.split.is_training), None)
        if train is None or train.rows or not self.offence.with_rows or not train.place.source.complete:
            return None
        where = listing(affected.reader.split.name for affected in self.offence.with_rows)
        why = (
            f"label {self.offence.value} occurs only in the {where} data, and never in training. It is often a "
            "misspelt class that got a number of its own in `label2id`. If it is a real class, raise `num_labels` and "
            "train on it too."
        )
        drop = drop_offending_rows(self.evidence.subject, self.offence, f"Drop those {where} rows")
        return self._claim(
            f"the {where} data has a class that training lacks", why, drop or self._widen(self.seen[-1] + 1)
        )

    def too_few(self) -> Claim:
        needed, head = self.seen[-1] + 1, self.head
        data_says = f"the labels go up to {needed - 1}, which needs {needed} classes"
        if head is not None and self._is_built_by_hand:
            why = f"{data_says}, but the layer {self.offence.refuser} was built with `out_features={self.classes}`."
            title = "the head is narrower than the labels"
        elif self.offence.refusal.module is None:
            why, title = (
                f"{data_says}, but the scores that the loss gets have {self.classes}.",
                "there are too few classes",
            )
        else:
            default = " That is the default when `num_labels` is not given." if self.classes == 2 else ""
            why = f"{data_says}, but the head was built with `num_labels={self.classes}`.{default}"
            configured = models.setting(self.evidence.model, "num_labels")
            if configured not in (None, self.classes) and head is not None:
                why += f" Setting `config.num_labels = {configured}` afterwards does not widen it."
            title = "the model has too few classes"
        rows = sum(affected.rows.count for affected in self.offence.with_rows)
        if not 0 < rows < FEWEST_ROWS_OF_A_CLASS <= self._counts.total() // 4 or self.per_token:
            return self._claim(title, why, self._widen(needed))
        drop = drop_offending_rows(self.evidence.subject, self.offence, "Or, if they are mislabelled, drop those rows")
        return self._claim(title, f"{why} So few rows may also be typos.", self._widen(needed), drop)

    def _widen(self, classes: int) -> Proposal:
        title, cost = f"Give the head {count(classes, 'class')}", self._cost_of_widening(classes)
        if self.head is None:
            return Sketch(title, f"num_labels={classes}", cost)
        action, lasting = ResizeHead(self.head, classes, self._class_names), self._how_to_build(classes)
        live = remedy(self.evidence.subject, title, action, cost=cost, lasting=lasting, doubt=self._doubt_about_width)
        return live or Sketch(title, f"num_labels={classes}", cost)

    @property
    def _doubt_about_width(self) -> str:
        has_teacher = (step := self.offence.trial.step) is not None and step.has_teacher
        return "the loop also calls a teacher, which may need the same classes" if has_teacher else ""

    @property
    def _class_names(self) -> list[str]:
        own = self.offence.own
        return own.reader.split.class_names(own.place.column) if own is not None else []

    def _cost_of_widening(self, classes: int) -> str:
        return f"adds {count(classes - self.classes, 'untrained output')}"

    def _how_to_build(self, classes: int) -> str:
        if self._is_built_by_hand:
            lasting = (
                f"Build the layer with {classes} outputs, and change any {self.classes} that is written into its loss."
            )
        else:
            lasting = (
                f"Load the model with `num_labels={classes}` (and `ignore_mismatched_sizes=True` if it has a "
                "trained head)."
            )
        if self.evidence.adapter.has_own_loss:
            lasting += f" If your loss has class weights, it needs {classes} of them."
        return lasting

    def _renumber(self, title: str, old: Sequence[int], lasting: str) -> Remedy | None:
        """With a wider head, if even the new numbers leave too few classes."""
        offence, evidence, cost = self.offence, self.evidence, "predictions come in the new numbering"
        if offence.field is None or (len(old) > self.classes and self.head is None):
            return None
        readers = [affected.reader for affected in offence.affected]
        actions: list[Action] = [Renumber(old, offence.trial.key_of(offence.field), readers, evidence.siblings)]
        if len(old) > self.classes and self.head is not None:
            actions.append(ResizeHead(self.head, len(old)))
            title, cost = (
                f"{title}, and give the head {len(old)} classes",
                f"{cost}; {self._cost_of_widening(len(old))}",
            )
            lasting = f"{lasting} {self._how_to_build(len(old))}"
        return remedy(evidence.subject, title, *actions, cost=cost, lasting=lasting)
