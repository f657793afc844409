"""The operands of a law, lined up: their sizes checked, and what a whole batch shares inspected once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from posterity.errors import ModelError, Span
from posterity.ir.kernel.algebra import TRUE
from posterity.ir.kernel.arrays import Array, shape_of
from posterity.ir.kernel.code import BOOL, BUILDER, Value, staged
from posterity.ir.kernel.faults import require, require_same_shape, shape_text
from posterity.ir.kernel.staging import each, to_int
from posterity.maths.distributions.family import Distribution
from posterity.maths.domains import Subject


@dataclass(frozen=True)
class Argument:
    """An operand, with what the user wrote for it and where."""

    operand: Any
    text: str = ""
    span: Span | None = None


@dataclass(frozen=True)
class Slot:
    """An argument in its role. The dimensions before its `axes` are its batch."""

    argument: Argument
    role: str
    axes: str = ""

    @property
    def shape(self) -> tuple[Value, ...]:
        return shape_of(self.argument.operand)

    @property
    def batch(self) -> tuple[Value, ...]:
        return self.shape[: len(self.shape) - len(self.axes)]

    @property
    def label(self) -> str:
        return self.argument.text or f"the {self.role}"

    def member(self, indices: tuple[Value, ...]) -> Any:
        operand, indices = self.argument.operand, indices if self.batch else ()
        if self.axes:
            return operand.part(*indices) if indices else operand
        number = operand.at(*indices) if isinstance(operand, Array) else staged(operand)
        return to_int(number) if number.type == BOOL else number


@dataclass(frozen=True)
class Member:
    """One set of arguments, as the formulas want them."""

    indices: tuple[Value, ...]
    arguments: list[Any]
    subjects: list[Subject]

    @property
    def valid(self) -> Value:
        result = TRUE
        for subject in self.subjects:
            result = result & subject.valid
        return result

    def shown(self) -> list[Any]:
        """Pieces of a message that give the scalar arguments."""
        pieces: list[Any] = []
        for subject, argument in zip(self.subjects, self.arguments, strict=True):
            if isinstance(argument, Value):
                name = subject.name() if subject.name() != ["it"] else [subject.heading.rpartition(" of ")[0]]
                pieces += [", ", *name, " is ", argument]
        return pieces[1:]


class Batch:
    """A row's arguments, and the `others` that go along with them: a value, or the ends of a truncation."""

    def __init__(self, row: Distribution, spelling: str | None, arguments: Sequence[Argument], others: Sequence[Slot]):
        self.row, self.name = row, spelling or row.name
        if not sum(not parameter.optional for parameter in row.parameters) <= len(arguments) <= len(row.parameters):
            wanted = ", ".join(parameter.description for parameter in row.parameters)
            raise ModelError(f"{self.name} takes these arguments: {wanted}", BUILDER.get().span)
        self.slots = [Slot(a, p.description, p.axes) for a, p in zip(arguments, row.parameters, strict=False)]
        self.shape = self._common_batch([*others, *self.slots])
        self.sizes = self._common_sizes([*others, *self.slots])

    def _common_batch(self, slots: Sequence[Slot]) -> tuple[Value, ...]:
        for slot in slots:
            if len(slot.shape) < len(slot.axes):
                kind = "vector" if len(slot.axes) == 1 else "matrix"
                raise ModelError(f"the {slot.role} of {self.name} must be a {kind}", self._span(slot))
        batched = [slot for slot in slots if slot.batch]
        for slot in batched[1:]:
            message, names = f"the sizes in {self.name} must match", (batched[0].label, slot.label)
            if len(slot.batch) != len(batched[0].batch):
                raise ModelError(message, self._span(slot), f"{names[0]} and {names[1]} differ in their dimensions")
            require_same_shape(batched[0].batch, slot.batch, message, names)
        return batched[0].batch if batched else ()

    def _common_sizes(self, slots: Sequence[Slot]) -> dict[str, Value]:
        """The size that each letter of the axes stands for."""
        sizes: dict[str, Value] = {}
        owners: dict[str, Slot] = {}
        for slot in slots:
            for letter, size in zip(slot.axes, slot.shape[len(slot.batch) :], strict=True):
                owner = owners.setdefault(letter, slot)
                message, cause = f"the {slot.role} of {self.name} must be square", self._sized(slot)
                if owner is not slot:
                    message, cause = f"the sizes in {self.name} must match", [*self._sized(owner), " and ", *cause]
                require(sizes.setdefault(letter, size) == size, message, *cause, fatal=True, span=slot.argument.span)
        return sizes

    @staticmethod
    def _sized(slot: Slot) -> list[Any]:
        return [f"{slot.label} has size ", *shape_text(slot.shape)]

    @staticmethod
    def _span(slot: Slot) -> Span | None:
        return slot.argument.span or BUILDER.get().span

    def subject(self, slot: Slot, indices: tuple[Value, ...], rejects: bool, trusting: bool) -> Subject:
        heading, (text, span) = f"the {slot.role} of {self.name}", (slot.argument.text, slot.argument.span)
        reused = bool(self.shape) and not slot.batch
        return Subject(heading, text, span, indices if slot.batch else (), rejects, trusting, reused)

    def members(self, rejects: bool = True, trusting: bool = False) -> Iterator[Member]:
        """Loop over the batch. The options are those of a `Subject`."""

        def inspected(position: int, indices: tuple[Value, ...]) -> tuple[Any, Subject]:
            subject = self.subject(self.slots[position], indices, rejects, trusting)
            return self.row.parameters[position].domain(subject, self.slots[position].member(indices)), subject

        shared = {position: inspected(position, ()) for position, slot in enumerate(self.slots) if not slot.batch}
        for indices in each(self.shape):
            pairs = [shared.get(position) or inspected(position, indices) for position in range(len(self.slots))]
            member = Member(indices, [argument for argument, _ in pairs], [replace(subject) for _, subject in pairs])
            for relation in self.row.relations:
                if relation.position < len(self.slots):
                    holds = relation.holds(*member.arguments)
                    member.subjects[relation.position].demand(holds, relation.wording, *member.shown())
            yield member
