"""What a replay found. Plain data, so that it can come back from another process."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Literal

import torch

RefusalKind = Literal[
    "value",  # a value of the batch, or one computed from it
    "position",  # a count along the sequence
    "constant",  # a value that the model supplies, such as a start token
    "slots",  # more places to fill than values to fill them with
    "probability",  # a float that an op takes for a probability
]


@dataclass(frozen=True)
class Refusal:
    """An op that refuses its input."""

    op: str
    kind: RefusalKind
    value: int | float | None = None
    low: int = 0
    limit: int | None = None
    ignore: int | None = None
    module: str | None = None  # the table, or the head whose logits the loss received
    field: str | None = None
    index: tuple[int, ...] = ()  # where the value stands in that field, or else in the op's own argument
    source_value: int | float | None = None  # the field's value there, before any arithmetic
    is_shifted_evenly: bool = True  # False where that arithmetic is more than adding one number to every value
    capacity: int | None = None  # for positions: how many fit
    width: int | None = None  # for positions: how many were looked up for one row
    in_decoder: bool = False
    line: str | None = None  # the user's own line of code, if the op is in one
    replayed: bool = True  # False where a direct range check found it

    @property
    def is_too_low(self) -> bool:
        return self.kind == "value" and (self.value or 0) < self.low

    @property
    def fault(self) -> tuple[object, ...]:
        """What two refusals have in common if they are one fault, met by two ops."""
        return self.kind, self.field, self.is_too_low, self.kind == "position" and self.in_decoder


@dataclass(frozen=True)
class Use:
    """An op that took a field's values as indices, and the values that it would accept."""

    field: str
    op: str
    low: int
    high: int
    ignore: int | None
    module: str | None
    starts_at: tuple[int, ...] | None  # where the op's first index stands in the field
    reached: torch.Tensor = dataclasses.field(compare=False)  # which of the field's values it took, and did not ignore


@dataclass(frozen=True)
class Operand:
    """Floats that went into a loss or a draw, or that came out as the loss. They have no values, only a history."""

    op: str  # "cross_entropy", "bce", "bce_target", "multinomial" or "loss"
    made_by: str | None  # the last op that computed them
    module: str | None  # the last layer that they passed
    nan_field: str | None  # a field with a NaN that reaches them
    line: str | None


@dataclass(frozen=True)
class Call:
    """A call of a transformers model, or of one inside it."""

    module: str
    arguments: frozenset[str]  # those that were not None
    unchanged: frozenset[str]  # the batch's fields that it was given as they came


@dataclass(frozen=True)
class Checkpoint:
    """A stretch of the model that ran under gradient checkpointing."""

    trains: bool  # whether it has weights that should get a gradient
    has_graph: bool  # of its output


@dataclass(frozen=True)
class SequenceInput:
    """What a recurrent or an attention layer was given that takes its first dimension for the sequence."""

    module: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Attention:
    """A call of torch's own attention layer."""

    module: str
    is_self: bool  # whether its keys are its queries
    hides_later: bool | None  # whether a position is kept from the next. None where its mask has no values.
    hidden: torch.Tensor | None = dataclasses.field(compare=False)  # the keys of each row that it takes for padding


OwnOpKind = Literal["reshape", "softmax", "pick"]


@dataclass(frozen=True)
class OwnOp:
    """An op on floats that the user's own code calls."""

    kind: OwnOpKind
    place: int  # the dimension of a softmax, or the position that `[:, place]` picks
    before: tuple[int, ...]
    after: tuple[int, ...]
    line: str


@dataclass
class Outcome:
    refusals: list[Refusal] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    operands: list[Operand] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)  # in the order in which they began
    checkpoints: list[Checkpoint] = field(default_factory=list)
    sequence_inputs: list[SequenceInput] = field(default_factory=list)
    attentions: list[Attention] = field(default_factory=list)
    own_ops: list[OwnOp] = field(default_factory=list)
    spare_positions: dict[bool, int] = field(default_factory=dict)  # by `in_decoder`: table rows still unused
    error: str | None = None  # any other exception, as one line
    exception: BaseException | None = None  # that error with its frames, of a replay without weights
    error_is_ours: bool = False  # the replay could not run an op; the model may be fine
    steered: bool = False  # a stand-in value reached Python
    skipped_backward: bool = False  # the step called `backward` itself, which a replay does not run
    loss_has_graph: bool | None = None  # None where no loss came out
    reached_parameters: frozenset[str] | None = None  # those that the loss has a gradient for, if that is known
    first_non_finite: str | None = None  # with real weights: the first module whose output is NaN or infinite
    failed_in: str | None = None  # with real kernels: the module that raised
    seconds: float = 0.0

    @property
    def completed(self) -> bool:
        return not self.refusals and self.error is None

    def operands_of(self, *ops: str) -> list[Operand]:
        return [operand for operand in self.operands if operand.op in ops]

    @property
    def probabilities(self) -> list[Operand]:
        """The floats that a kernel would check, which only a replay with real weights can settle."""
        return self.operands_of("bce", "bce_target", "multinomial")
