"""A turn with a little of everything in it, interrupted at each of its checkpoints."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import trio

from ... import reply
from ..._data.reply import Reply
from ...sdk._listen import belongs_to_server
from ..check import Case
from ..session import Session
from ..tool import TOOL
from ..turn import Script, Turn, in_order
from .common import ANSWER, OTHER_CALL, QUERY, calling

if TYPE_CHECKING:
    from ..auditor import Auditor

MOST_CHECKPOINTS = 200
"""Of a longer turn, this many are tried, evenly spread."""


def first_reply(auditor: Auditor) -> Reply | None:
    """Text and tool calls, as far as the agent has shown that it can take them."""
    if not auditor.holds("returns-tool-results"):
        return None
    chunks = 2 if auditor.holds("joins-tool-input") else 1
    first = reply.text("Let me ", "look.") + reply.tool_call(TOOL, {"query": QUERY}, chunks=chunks)
    return first + OTHER_CALL if auditor.holds("answers-parallel-calls") else first


def script_for(first: Reply | None) -> Script:
    return in_order(ANSWER) if first is None else calling(first)


async def interrupted_turn(session: Session, first: Reply | None, everywhere: bool) -> Turn:
    """`everywhere` is for an agent that works in tasks of its own, outside `send`."""
    await session.harness.settle()
    turn = session.begin(script_for(first))
    if everywhere:
        await session.harness.interrupt_anywhere(turn.job.cancel)
    await (turn.job._ended(blames_jobs=False) if everywhere else turn.job.interrupt_anywhere())
    return turn


class _ServerSteps(trio.abc.Instrument):
    """Counts the steps of `sdk.listen`, which are none of the agent's."""

    count = 0

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        self.count += belongs_to_server(task)


def interrupts(auditor: Auditor) -> Iterator[Case]:
    server = _ServerSteps()

    async def count(session: Session, first: Reply | None, everywhere: bool) -> str:
        if everywhere:
            trio.lowlevel.add_instrument(server)
        try:
            return str(await interrupted_turn(session, first, everywhere))
        finally:
            if everywhere:
                trio.lowlevel.remove_instrument(server)

    first = first_reply(auditor)
    inside, anywhere = (auditor.run(count, Case("", (first, flag), 0)).checkpoints for flag in (False, True))
    everywhere = anywhere - server.count > 2 * inside
    total = anywhere if everywhere else inside
    tried = min(total, MOST_CHECKPOINTS)
    label = f"cancelled at {'each' if tried == total else tried} of {total} checkpoints"
    for number in range(1, tried + 1):
        yield Case(label, (first, everywhere), number * total // tried)
