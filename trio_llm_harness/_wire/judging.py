"""What the formats' request rules share."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from .._data.common import Value
from .._data.rules import RuleSet, Violation
from .._data.rules.catalog import ADVICE
from ..errors import InvalidRequestError
from .history import Entry

_SHOWN = 400


class Rule(Value, frozen=True):
    """One provider's refusal. `{index}` and `{detail}` in its words are filled from the fault."""

    message: str
    parameter: str | None = None
    code: str | None = None
    status: int = 400
    sure: bool = True
    """An unsure rule is off until a test enables it."""
    everywhere: bool = True
    """If not, it is sure only on the provider's own host."""


class Fault(Value, frozen=True):
    """A broken rule, and where: in `field`, and if that is a list, at `index`."""

    rule: str
    field: str
    index: int | None = None
    entry: Entry | None = None
    detail: str = ""


def first_violation(
    faults: Iterable[Fault], table: Mapping[str, Rule], rules: RuleSet, *, own_host: bool
) -> Violation | None:
    for fault in faults:
        rule = table[fault.rule]
        if rules.in_force(fault.rule, sure=rule.sure and (own_host or rule.everywhere)):
            fill = {"field": fault.field, "index": fault.index, "detail": fault.detail}
            error = InvalidRequestError(
                rule.message.format_map(fill),
                parameter=rule.parameter and rule.parameter.format_map(fill),
                status=rule.status,
                code=rule.code,
            )
            return Violation(fault.rule, error, f"{_pointer(fault)}\n{ADVICE[fault.rule].format_map(fill)}")
    return None


def _pointer(fault: Fault) -> str:
    where = fault.field if fault.index is None else f"{fault.field}[{fault.index}]"
    if fault.entry is None:
        return f"The fault is in {where}."
    shown = re.sub(r"\s*\n\s*", "", fault.entry.raw.decode(errors="replace"))
    if len(shown) > _SHOWN:
        shown = f"{shown[: _SHOWN // 2]} ... {shown[-_SHOWN // 2 :]}"
    return f"{where} is {shown}"


def own_faults(field: str, entries: Sequence[Entry]) -> list[Fault]:
    """The faults that entries have wherever they stand."""
    return [
        Fault(rule, field, index, entry, detail)
        for index, entry in enumerate(entries)
        if entry.faults
        for rule, detail in entry.faults
    ]


def misnamed(pattern: re.Pattern[str], names: Iterable[str]) -> list[tuple[str, str]]:
    return [("tool-name-pattern", name) for name in names if not pattern.fullmatch(name)]


def foreign(items: object, types: Container[str]) -> list[tuple[str, str]]:
    """Faults for the parts or tools, already read, that have one of another format's `types`."""
    if not isinstance(items, list):
        return []
    found = [item["type"] for item in items if item.get("type") in types]
    return [("wrong-shape", f"Invalid value for 'type': {kind!r}.") for kind in found]


def unpaired(entries: Sequence[Entry], turns: Iterable[Sequence[int]]) -> Iterator[Fault]:
    """Faults in `messages`, where the calls of one turn must be answered once each in the next.

    A turn is given as the indexes of its entries.
    """
    waiting: dict[str, list[int]] = {}
    for turn in (*turns, ()):
        asked: dict[str, list[int]] = {}
        for index in turn:
            entry = entries[index]
            for id in entry.results:
                if calls := waiting.get(id):
                    calls.pop()
                else:
                    rule = "tool-result-without-call" if calls is None else "duplicate-tool-result"
                    yield Fault(rule, "messages", index, entry, id)
            for call in entry.calls:
                asked.setdefault(call.id, []).append(index)
        if waiting and (left := [id for id, calls in waiting.items() if calls]):
            index = waiting[left[0]][0]
            yield Fault("tool-call-without-result", "messages", index, entries[index], ", ".join(left))
        waiting = asked


def uses_tools(entries: Sequence[Entry]) -> bool:
    return any([entry.calls or entry.results for entry in entries])  # noqa: C419 (a list is quicker)
