"""Stopping a batch that would kill the device.

A plan screens each batch on the host. A suspect then runs as it would have, but each op that can assert is first
checked against the values that the device really holds. Only ops that are compiled or fused need a replay.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch
from torch import nn

from hfdoctor_nb.errors import STOPPED, BatchError
from hfdoctor_nb.replay.lookups import Lookup
from hfdoctor_nb.replay.program import Program
from hfdoctor_nb.subject import limits, models
from hfdoctor_nb.subject.tensors import Fields, is_float
from hfdoctor_nb.watch import proofs
from hfdoctor_nb.watch.bounds import Accepted
from hfdoctor_nb.watch.buffers import Buffers
from hfdoctor_nb.watch.loss_ops import has_loss_of_own_kernel, maker_of
from hfdoctor_nb.watch.plan import Plan, Suspicion
from hfdoctor_nb.watch.proofs import Proof
from hfdoctor_nb.watch.steps import Step

Stop = Callable[[Proof], NoReturn]  # It examines the newest step, and raises BatchError.


@dataclass
class Inquiry:
    """A suspect step, and what its ops have shown so far."""

    fields: Fields
    plan: Plan
    suspicion: Suspicion
    added: int  # positions that the step's fields do not show
    checks_model: bool = False  # whether the ops inside the running model call are checked, and not only the loss's
    saw_all: bool = True
    saw_loss: bool = False
    has_run: bool = False
    accepted: set[Accepted] = field(default_factory=set)
    proof: Proof | None = None

    @property
    def suspect_labels(self) -> set[str]:
        return self.suspicion.out_of_range.intersection(limits.LABEL_FIELDS)


class Guard:
    def __init__(self, stop: Stop, watch_ops: Callable[[], bool], buffers: Buffers) -> None:
        self._stop, self._watch_ops, self._buffers = stop, watch_ops, buffers
        self.inquiry: Inquiry | None = None

    def screen(self, fields: Fields, plan: Plan, added: int = 0) -> None:
        """Open an inquiry if the plan finds the fields suspect."""
        self.open(fields, plan, plan.screen(fields, added), added)

    def open(self, fields: Fields, plan: Plan, suspicion: Suspicion | None, added: int) -> None:
        if suspicion is not None:
            self.inquiry = Inquiry(fields, plan, suspicion, added, saw_all=self._watch_ops())

    def close(self) -> None:
        """The step is over. If the suspect has passed, the plan learns from it."""
        inquiry, self.inquiry = self.inquiry, None
        if inquiry is not None and inquiry.has_run and inquiry.proof is None:
            inquiry.plan.learn(inquiry.suspicion, inquiry.fields, inquiry.added, inquiry.accepted, inquiry.saw_all)

    def call_begins(self, module: nn.Module, given: Collection[str] | None, program: Callable[[], Program]) -> None:
        """`given` names the fields that the call gets, or is None if it gets tensors that were made from them.

        `program` reads the call afresh from the device.
        """
        if (inquiry := self.inquiry) is None:
            return
        suspicion, model = inquiry.suspicion, models.unwrap(module)
        suspects = suspicion.out_of_range | suspicion.untried
        inquiry.checks_model = given is None or bool(suspicion.too_long) or not suspects.isdisjoint(given)
        inquiry.saw_all = inquiry.saw_all and not models.is_compiled(module)
        if not inquiry.checks_model:
            return
        if not inquiry.saw_all and (suspicion.out_of_range or suspicion.too_long):
            self._judge_hidden(model, program(), suspicion.out_of_range, bool(suspicion.too_long))
        elif inquiry.suspect_labels and models.has_fused_loss(model):
            inquiry.saw_loss = True
            self._judge_hidden(model, program(), inquiry.suspect_labels, False)

    def call_ends(self, module: nn.Module, output: Any, returned: bool, program: Callable[[], Program]) -> None:
        if (inquiry := self.inquiry) is None:
            return
        checked, inquiry.checks_model = inquiry.checks_model, False
        inquiry.has_run |= returned
        if inquiry.proof is not None and not returned:
            self._stop(inquiry.proof)
        unjudged = checked and inquiry.suspect_labels and inquiry.saw_all and not inquiry.saw_loss
        if unjudged and has_loss_of_own_kernel(output):  # It took the labels, but no gradient has come of that yet.
            self._judge_hidden(models.unwrap(module), program(), inquiry.suspect_labels, False)

    def _judge_hidden(self, model: nn.Module, program: Program, fields: Collection[str], positions: bool) -> None:
        from hfdoctor_nb.watch.hidden_ops import judge  # Few runs need a replay, and loading must be quick.

        if proof := judge(model, program, self._buffers.values_for(model), fields, positions):
            self._refuse(proof, in_model=False)

    def check_index(self, lookup: Lookup, values: torch.Tensor, in_model: bool) -> None:
        """`values` is a host copy of the index. It may be out of date, so it can only raise a suspicion."""
        if proofs.is_refused(lookup, values) and (proof := proofs.proof_against(lookup)):
            self._refuse(proof, in_model)
        if (inquiry := self.inquiry) is not None:
            inquiry.accepted.add(Accepted(int(values.max()), lookup.high, lookup.ignore))
            inquiry.saw_loss |= lookup.op == "cross_entropy"

    def check_operands(self, name: str, args: tuple, step: Step, in_model: bool) -> None:
        """Reading floats costs a synchronisation, so a BCE is read only where the host sees a reason."""
        if name == proofs.BCE and self.inquiry is None and not _doubts_probabilities(args[0], step):
            return
        if proof := proofs.proof_against_operands(name, args):
            self._refuse(proof, in_model)

    def _refuse(self, proof: Proof, in_model: bool) -> NoReturn:
        if self.inquiry is not None:
            self.inquiry.proof = proof
        if not in_model or self.inquiry is None:
            self._stop(proof)
        # This may be one of DataParallel's threads. The examination follows once the call has unwound.
        raise BatchError(STOPPED)


def _doubts_probabilities(values: torch.Tensor, step: Step) -> bool:
    if maker_of(values) == "linear":
        return True
    targets = [op.index for op in step.loss_ops[-1:] if op.op == "bce"]
    targets += [step.fields[name] for name in limits.LABEL_FIELDS if isinstance(step.fields.get(name), torch.Tensor)]
    if any(not ((target >= 0) & (target <= 1)).all() for target in targets):
        return True
    return any(is_float(floats) and not floats.isfinite().all() for floats in step.fields.values())
