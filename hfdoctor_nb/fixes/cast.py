"""Finding a subject again by name, after a fix has rebound its variables. It keeps nothing alive."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

from hfdoctor_nb.errors import UsageError
from hfdoctor_nb.subject import trainers
from hfdoctor_nb.subject.names import Names
from hfdoctor_nb.subject.subject import Subject


@dataclass(frozen=True)
class _Role:
    expression: str | None
    reference: Any

    @classmethod
    def of(cls, names: Names, thing: Any) -> _Role:
        try:
            return cls(names.of(thing), weakref.ref(thing))
        except TypeError:  # None, or a list
            return cls(names.of(thing), None)

    def find(self, namespace: dict[str, Any]) -> Any:
        try:
            return eval(self.expression, {}, namespace) if self.expression else self.reference and self.reference()
        except (NameError, LookupError, TypeError):
            return self.reference and self.reference()


class Cast:
    def __init__(self, subject: Subject) -> None:
        names = subject.names
        target = next((each for each in (subject.trainer, subject.pipeline, subject.model) if each is not None), None)
        self._target, self._tokenizer = _Role.of(names, target), _Role.of(names, subject.tokenizer)
        self.has_model = target is not None
        self._optimizer = _Role.of(names, subject.optimizer_as_held)
        loose = [split for split in subject.splits if split.trainer_path is None]
        self._data = [
            (each.name, _Role.of(names, each.dataset if each.loader is None else each.loader)) for each in loose
        ]

    def subject_in(self, namespace: dict[str, Any]) -> Subject:
        target = self._target.find(namespace)
        if target is None:
            raise UsageError("The model that this report is about is no longer in memory.")
        subject = Subject.of(target, Names(namespace), tokenizer=self._tokenizer.find(namespace))
        if subject.trainer is None:
            subject.optimizer = trainers.optimizer_inside(self._optimizer.find(namespace))
        for name, role in self._data:
            if (data := role.find(namespace)) is not None:
                subject.splits += subject.splits_of(data, name)
        return subject
