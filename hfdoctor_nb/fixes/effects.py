"""What a fix declares about itself. Its trial holds everything else to be unchanged."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from hfdoctor_nb.scan.survey import Rows
from hfdoctor_nb.subject.limits import LABEL_FIELDS
from hfdoctor_nb.subject.splits import Split

EVERY = ""  # in the place of a name


class Aspect(enum.Enum):
    """A kind of thing that a fix may change. The value ends the sentence "It also changes ..."."""

    VARIABLE = "the variable `{}`"
    WEIGHT = "the weights of `{}`"
    TIE = "what `{}` is tied to"
    PRECISION = "the precision of `{}`"
    TRAINABLE = "whether `{}` is trained"
    UNSAVED = "`{}` so that it is trained, but not saved with the adapter"
    MODEL_SETTING = "the model's `{}`"
    CLASS_NAME = "which class is named {}"
    SETTING = "`{}`"
    GROUP = "the place of `{}` in the optimizer"
    MOMENTUM = "the optimizer's momentum for `{}`"
    LOADER = "the {}"
    COLLATOR = "the collator of the {} data"
    DATASET = "the {} data"
    ROW_COUNT = "the number of {} rows"
    VALUES = "the values of `{}`"
    IGNORED = "which values of `{}` the loss ignores"
    CLOSING = "the token that closes a row's `{}`"
    SEGMENTS = "how many texts a row's `{}` hold"
    ANSWER = "a row's `{}` so that none of its answer is left"


_OF_THE_MODEL = {Aspect.WEIGHT, Aspect.PRECISION, Aspect.TRAINABLE, Aspect.MODEL_SETTING}
_OF_BATCHES = {Aspect.COLLATOR, Aspect.DATASET, Aspect.VALUES}


class Change(NamedTuple):
    aspect: Aspect
    name: str = EVERY

    def __str__(self) -> str:
        return self.aspect.value.format(self.name)


@dataclass
class Effects:
    needs: set[str] = field(default_factory=set)  # the notebook's variables that the code reads
    lacks: set[str] = field(default_factory=set)  # the names that stand in the code for objects that have none
    carriers: set[str] = field(default_factory=set)  # the variables whose objects hold the cure afterwards
    changes: set[Change] = field(default_factory=set)
    dropped: dict[str, Rows] = field(default_factory=dict)  # by split
    siblings: list[Split] = field(default_factory=list)  # the splits beside the run that it mends too
    cut_to: int | None = None  # longer rows are shortened
    bytes_passed_over: int = 0  # of the datasets that its code maps or filters
    rebuilds_loaders: bool = False
    loss_takes_logits: bool = False  # `BCELoss` gives way to `BCEWithLogitsLoss`
    gap: str = ""  # a part of the cure that the code cannot make, or has to guess

    @property
    def aspects(self) -> set[Aspect]:
        return {change.aspect for change in self.changes}

    @property
    def changes_model(self) -> bool:
        return bool(self.aspects & _OF_THE_MODEL)

    @property
    def changes_batches(self) -> bool:
        return bool(self.aspects & _OF_BATCHES)

    def declares(self, change: Change) -> bool:
        """A collator renames `label` to `labels`, so either name stands for both."""
        names = LABEL_FIELDS if change.name in LABEL_FIELDS else (change.name,)
        return any(Change(change.aspect, name) in self.changes for name in (*names, EVERY))

    def row_afterwards(self, split: str, row: int) -> int | None:
        """A row's new number. None if it is dropped, or lies beyond the dropped rows that are listed."""
        gone = self.dropped.get(split, Rows())
        if row in gone.listed or (gone.count > len(gone.listed) and row > gone.listed[-1]):
            return None
        return row - sum(earlier < row for earlier in gone.listed)
