"""Sound agents fail nothing, and an agent with one fault fails only the checks for it."""

import functools
import re
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
import trio

from trio_llm_harness import AuditReport, audit, sdk
from trio_llm_harness._audit import select

from . import sound
from .faulty import FAULTS


@functools.cache
def _verdicts(open_agent, asyncio):
    """Without the timelines, which hold on to their runs."""
    return [replace(verdict, timeline=None) for verdict in audit(open_agent, asyncio=asyncio).verdicts]


def whole_audit(open_agent, asyncio=False):
    return AuditReport(_verdicts(open_agent, asyncio))


def failures(report):
    return [verdict.name for verdict in report.verdicts if verdict.status == "fail"]


@pytest.mark.parametrize(
    ("design", "asyncio"),
    [(design, False) for design in sound.ON_TRIO] + [(design, True) for design in sound.ON_EITHER_LOOP],
)
def test_a_sound_agent_fails_nothing(design, asyncio):
    report = whole_audit(sound.ON_TRIO[design], asyncio)
    assert report.ok, str(report)
    assert [verdict.name for verdict in report.verdicts] == select()
    assert sum(verdict.status == "pass" for verdict in report.verdicts) > 15


def test_every_check_can_be_passed():
    assert {verdict.status for verdict in whole_audit(sound.ON_TRIO["plain"]).verdicts} == {"pass"}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_its_own_checks(name):
    open_agent, fails, notes, asyncio = FAULTS[name]
    report = whole_audit(open_agent, asyncio)
    assert failures(report) == fails, str(report)
    assert report.ok == (not fails)
    assert [report[note].status for note in notes] == ["note"] * len(notes)
    for found in fails:
        assert report[found].fix
        assert audit(open_agent, asyncio=asyncio, only=[found]).verdicts == [report[found]]


def test_a_request_that_is_sent_again_gets_the_whole_answer():
    verdict = whole_audit(sound.ON_TRIO["plain"])["notices-output-limit"]
    assert verdict.evidence == "it asked again, and returned the whole answer"


def test_every_check_has_an_agent_that_it_catches():
    assert {name for fault in FAULTS.values() for name in fault.fails + fault.notes} == set(select())


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("IgnoresRetryAfter", "asked to wait 4 s, it retried after 1, 2 s"),
        ("RetriesOverTheSdk", "12 attempts in .* nested, with 3 attempts inside"),
        ("RepairsJson", "the tool ran on 'Nor'"),
        ("HasNoTimeout", r"still waiting after 2 hours\n  job send, at \S*routes.py:\d+: async for event"),
        ("SleepsOnTheLoop", r"time.sleep\(20\) blocks the event loop\n  at \S*faulty.py"),
        ("SavesBetweenCallAndResult", r"await anyio.sleep\(0\).*'tool-call-without-result'"),
        ("StoresBrokenReplies", "cut after delta 3 of 5"),
        ("FallsBackOnItsLastAnswer", "on the second turn: .* the answer to the prompt before"),
        ("StoresCallsFirstOnGemini", "'tool-call-without-result', so the real provider may refuse it"),
        ("AppendsInItsRetryLoop", "request #2, a retry, holds the prompt 2 times"),
        ("never ends its task", r"had not ended in an hour\n  job adapter, at \S*faulty.py"),
    ],
)
def test_the_evidence_says_what_happened(name, words):
    fault = FAULTS[name]
    verdict = whole_audit(fault.open_agent, fault.asyncio)[(fault.fails or fault.notes)[-1]]
    assert re.search(words, verdict.evidence, re.DOTALL)


@pytest.mark.parametrize(
    ("design", "check", "why"),
    [
        ("whole replies", "ends-stall-with-pings", "it does not stream"),
        ("apologising", "backs-off", "it does not retry"),
        ("gemini", "rejects-half-tool-call", "Gemini sends each tool call whole"),
        ("loopback", "closes-streams-at-any-interrupt", "sdk.listen cannot see"),
        ("no tools", "bounds-tool-loop", "it does not run the tool"),
    ],
)
def test_a_check_says_why_it_does_not_apply(design, check, why):
    [verdict] = audit(sound.ON_TRIO[design], only=check).verdicts
    assert verdict.status == "n/a"
    assert verdict.evidence.startswith(why)


def test_a_pipeline_is_told_which_stage_was_not_judged():
    @asynccontextmanager
    async def open_agent(llm, tool):
        async def send(prompt):
            return (await llm.client.generate(f"Polish: {await draft(prompt)}")).text

        async with sound.adapter()(llm, tool) as draft:
            yield send

    report = audit(open_agent, only="bounds-tool-loop")
    assert report["bounds-tool-loop"].status == "n/a"
    assert str(report).endswith("The stage with the tool was not judged: give it an adapter of its own.")


def fan_out(*, serial, checks_finish):
    @asynccontextmanager
    async def open_agent(llm, tool):
        client = sdk.anthropic(llm)

        async def summarise(parts, number, prompt):
            messages = [{"role": "user", "content": f"Part {number}: {prompt}"}]
            async with client.messages.stream(model="claude", max_tokens=200, messages=messages) as stream:
                parts[number] = "".join([text async for text in stream.text_stream])
                if checks_finish and stream.current_message_snapshot.stop_reason != "end_turn":
                    raise EOFError("cut short")

        async def send(prompt):
            parts = [""] * 3
            async with trio.open_nursery() as nursery:
                for number in range(3):
                    if serial:
                        await summarise(parts, number, prompt)
                    else:
                        nursery.start_soon(summarise, parts, number, prompt)
            return "\n".join(parts)

        yield send

    return open_agent


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("checks_finish", [False, True])
def test_the_other_requests_of_a_fan_out_are_not_retries(serial, checks_finish):
    checks = ["waits-out-retry-after", "backs-off", "does-not-resend-400", "notices-cut-stream"]
    report = audit(fan_out(serial=serial, checks_finish=checks_finish), only=checks)
    statuses = [report[check].status for check in checks]
    assert statuses == ["pass", "pass", "pass", "pass" if checks_finish else "fail"], str(report)


def test_hanging_up_is_judged_through_a_socket_too():
    assert whole_audit(sound.ON_TRIO["loopback"])["closes-streams-when-cancelled"].status == "pass"
