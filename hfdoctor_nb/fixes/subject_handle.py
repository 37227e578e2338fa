"""Finding a subject again by name, and telling whether its objects are still the same. It keeps nothing alive."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hfdoctor_nb.errors import UsageError
from hfdoctor_nb.subject.names import Names
from hfdoctor_nb.subject.optimizers import optimizer_inside
from hfdoctor_nb.subject.splits import Split
from hfdoctor_nb.subject.subject import Subject

StandIn = Callable[[Any], Any]


def _itself(thing: Any) -> Any:
    return thing


@dataclass(frozen=True)
class _Reference:
    expression: str | None
    weak: Any  # None for what takes no weak reference, such as a list
    address: int

    @classmethod
    def of(cls, expression: str | None, thing: Any) -> _Reference:
        try:
            return cls(expression, weakref.ref(thing), id(thing))
        except TypeError:
            return cls(expression, None, id(thing))

    def find(self, namespace: dict[str, Any], stand_in: StandIn = _itself) -> Any:
        with suppress(NameError, LookupError, TypeError):
            if self.expression:
                return eval(self.expression, {}, namespace)
        return stand_in(self.weak and self.weak())

    def is_to(self, thing: Any) -> bool:
        return id(thing) == self.address if self.weak is None else thing is not None and self.weak() is thing


class SubjectHandle:
    """`variables` are further ones that a fix needs, and `siblings` the splits beside the run that it mends."""

    def __init__(self, subject: Subject, variables: Iterable[str] = (), siblings: Iterable[Split] = ()) -> None:
        def reference(thing: Any) -> _Reference:
            return _Reference.of(subject.names.of(thing), thing)

        def data_reference(split: Split) -> tuple[str, _Reference]:
            return split.name, reference(split.dataset if split.loader is None else split.loader)

        self.has_model, self._owns_optimizer = subject.has_model, subject.adapter.owns_optimizer
        self._target, self._tokenizer = reference(subject.adapter.target), reference(subject.tokenizer)
        self._optimizer = reference(None if self._owns_optimizer else subject.optimizer_as_held)
        self._data = [
            data_reference(split) for split in subject.splits if not (split.trainer_path or split.is_out_of_reach)
        ]
        self._siblings = [data_reference(split) for split in siblings]
        self._parts = {what: reference(part) for what, part in _parts(subject)}
        self._line_ups = {split.name: _line_up(split.dataset) for split in subject.splits}
        self._variables = {name: _Reference.of(name, subject.names.variables.get(name)) for name in variables}

    def subject_in(self, namespace: dict[str, Any], stand_in: StandIn = _itself) -> Subject:
        """Whatever the same names stand for now. An object that has no name goes through `stand_in`."""
        target, tokenizer = self._target.find(namespace, stand_in), self._tokenizer.find(namespace, stand_in)
        if not self.has_model:
            return Subject(Names(namespace), tokenizer=tokenizer)
        if target is None:
            raise UsageError("The model that this report is about is no longer in memory.")
        subject = Subject.of(target, Names(namespace), tokenizer=tokenizer)
        if not self._owns_optimizer:
            subject.optimizer = optimizer_inside(self._optimizer.find(namespace, stand_in))
        subject.splits += _splits(subject, self._data, namespace)
        if not subject.splits and self._owns_optimizer:
            subject.splits = subject.adapter.splits_in_sight([], False, subject.names, "")
        if self._siblings:
            subject.siblings = _splits(subject, self._siblings, namespace)
        return subject

    def replaced(self, namespace: dict[str, Any], variables: Iterable[str] = ()) -> str | None:
        """In words, the first object that is no longer the one it was: of the subject's, or of these variables."""
        for name in variables:
            if name not in namespace or not self._variables[name].is_to(namespace[name]):
                return f"`{name}`"
        return self._other_than([self._tokenizer, *self._parts.values()], namespace) or self._rebuilt_part(namespace)

    def is_rebuilt(self, namespace: dict[str, Any]) -> bool:
        """Whether running the same code would use other objects. A new `data` does not reach a Trainer that has one."""
        return self._rebuilt_part(namespace) is not None

    def _rebuilt_part(self, namespace: dict[str, Any]) -> str | None:
        if other := self._other_than(
            [self._target, self._optimizer, *(reference for _, reference in self._data)], namespace
        ):
            return other
        if self.has_model and self._target.find(namespace) is None:
            return "the model"
        now = ((what, part) for what, part in _parts(self.subject_in(namespace)) if what in self._parts)
        return next((what for what, part in now if not self._parts[what].is_to(part)), None)

    @staticmethod
    def _other_than(references: list[_Reference], namespace: dict[str, Any]) -> str | None:
        named = (reference for reference in references if reference.expression)
        changed = (reference for reference in named if not reference.is_to(reference.find(namespace)))
        return next((f"`{reference.expression}`" for reference in changed), None)

    def has_same_data(self, split_name: str, namespace: dict[str, Any]) -> bool:
        """Whether that split still has the dataset that it had. A list may also change in place."""
        if (reference := self._parts.get(f"the {split_name} data")) is None:
            return not self.is_rebuilt(namespace)
        now = next((split.dataset for split in self.subject_in(namespace).splits if split.name == split_name), None)
        return reference.is_to(now) and _line_up(now) == self._line_ups[split_name]

    def is_within(self, subject: Subject) -> bool:
        """Whether an examination of the subject reads all of the data that this stands for."""
        held = [thing for split in subject.splits for thing in (split.dataset, split.loader)]
        is_listed = all(any(map(reference.is_to, held)) for _, reference in self._data)
        return self.has_model and (not subject.adapter.splits() or is_listed)

    def is_about(self, subject: Subject) -> bool:
        return "the model" in self._parts and self._parts["the model"].is_to(subject.adapter.model)


def _parts(subject: Subject) -> Iterator[tuple[str, Any]]:
    if subject.has_model:
        yield "the model", subject.model
    for split in subject.splits:
        yield f"the {split.name} data", split.dataset
        yield f"the collator of the {split.name} data", split.collator


def _line_up(dataset: Any) -> tuple[int, ...]:
    """Of a list: its length, and which objects stand at some of its places."""
    return (len(dataset), *map(id, dataset[:: len(dataset) // 256 + 1])) if type(dataset) is list else ()


def _splits(subject: Subject, references: list[tuple[str, _Reference]], namespace: dict[str, Any]) -> list[Split]:
    found = ((name, reference.find(namespace)) for name, reference in references)
    return [split for name, data in found if data is not None for split in subject.splits_of(data, name)]
