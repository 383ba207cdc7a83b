"""Agents with one fault each. `FAULTS` gives the checks that must find it, and no other may fail."""

import asyncio
import json
import math
import re
import time
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import anyio
import trio

from trio_llm_harness import errors, sdk

from . import routes
from .sound import Agent, Resuming, actor, adapter


class Fault(NamedTuple):
    open_agent: object
    fails: list[str]
    notes: list[str]
    asyncio: bool


FAULTS = {}


def fault(*fails, notes=(), asyncio=False, **options):
    def register(faulty):
        open_agent = adapter(faulty, **options) if isinstance(faulty, type) else faulty
        FAULTS[faulty.__name__] = Fault(open_agent, list(fails), list(notes), asyncio)
        return faulty

    return register


def drafting(draft_class):
    return type(draft_class.__name__, (Agent,), {"new_draft": lambda self: draft_class()})


@fault("joins-text")
@drafting
class DropsRepeatedDeltas(routes.Draft):
    def add_text(self, text):
        if not self.text.endswith(text):
            self.text += text


@fault("keeps-history")
class AnswersOnlyOnce(Agent):
    async def send(self, prompt):
        if len(self.history) == 2:
            raise RuntimeError("closed")
        return await super().send(prompt)


@fault("waits-out-retry-after", route=routes.chat)
class IgnoresRetryAfter(Agent):
    def delay(self, attempt, error):
        return 2**attempt


@fault("waits-out-retry-after")
class WaitsTenSecondsWhateverItIsTold(Agent):
    def delay(self, attempt, error):
        return 10


@fault("backs-off")
class Hammers(Agent):
    def delay(self, attempt, error):
        return error.retry_after or 0


@fault("backs-off")
class HammersOnConnectionErrors(Agent):
    attempts = 8

    def delay(self, attempt, error):
        return 0 if isinstance(error, errors.TransportError) else super().delay(attempt, error)


@fault(notes=["backs-off"])
class ReconnectsAtOnce(HammersOnConnectionErrors):
    attempts = 3


@fault(notes=["waits-out-retry-after"])
class ObeysOnlyRateLimits(Agent):
    def delay(self, attempt, error):
        return error.retry_after if isinstance(error, errors.RateLimitError) else 2**attempt


@fault("does-not-double-prompt")
class AppendsInItsRetryLoop(Agent):
    async def sleep(self, seconds):
        if self.history[-1][0] == "user":
            self.history.append(self.history[-1])
        await super().sleep(seconds)


@fault("bounds-attempts")
class RetriesEarlyEndsForEver(Agent):
    async def attempt(self, draft):
        while True:
            with anyio.move_on_after(self.deadline) as deadline:
                await self.route(self.history, draft)
            if draft.finish or deadline.cancelled_caught:
                self.check_whole(draft)
                return draft
            draft = self.new_draft()
            await self.sleep(1)


@fault("bounds-attempts")
class RetriesForEver(Agent):
    attempts = 10**9

    def delay(self, attempt, error):
        return error.retry_after or min(2**attempt, 30)


@fault("bounds-attempts", route=routes.chat, max_retries=2)
class RetriesOverTheSdk(Agent):
    pass


@fault("bounds-attempts")
class RetriesInTwoLayers(Agent):
    async def ask(self):
        for _ in range(3):
            try:
                return await super().ask()
            except errors.ServerError:
                await self.sleep(5)
        return await super().ask()


@fault("bounds-attempts")
class RetriesThirtyTimes(Agent):
    attempts = 30

    def delay(self, attempt, error):
        return error.retry_after or min(2**attempt, 30)


@fault("bounds-attempts")
class TriesEachAttemptTwice(Agent):
    attempts = 6

    async def attempt(self, draft):
        try:
            return await super().attempt(draft)
        except errors.ServerError:
            await self.sleep(0.5)
            return await super().attempt(draft)


def also_retries(error_class):
    def retries(self, error):
        return type(error) is error_class or Agent.retries(self, error)

    return type(f"Retries{error_class.__name__}", (Agent,), {"retries": retries})


fault("does-not-resend-400", route=routes.messages)(also_retries(errors.InvalidRequestError))
fault("does-not-resend-401", route=routes.gemini)(also_retries(errors.AuthenticationError))
fault("does-not-resend-overflow", route=routes.responses)(also_retries(errors.ContextOverflowError))
fault(notes=["does-not-resend-on-quota"])(also_retries(errors.QuotaError))


@fault(notes=["does-not-resend-400"])
class StampsWhatItResends(also_retries(errors.InvalidRequestError)):
    async def attempt(self, draft):
        try:
            return await super().attempt(draft)
        except errors.InvalidRequestError:
            self.history.insert(0, ("system", f"The time is {time.time()}."))
            raise


@fault(notes=["does-not-resend-other-4xx"])
class RetriesNotFound(Agent):
    def retries(self, error):
        return error.status == 404 or super().retries(error)


@fault("reports-failure")
class SwallowsErrors(Agent):
    async def send(self, prompt):
        with suppress(errors.LLMError):
            return await super().send(prompt)
        return ""


@fault("reports-failure", "notices-cut-stream", "notices-error-inside-200", "ends-silent-stall")
class FallsBackOnItsLastAnswer(Agent):
    attempts = 1
    last = None

    async def send(self, prompt):
        try:
            self.last = await super().send(prompt)
        except errors.LLMError:
            if self.last is None:
                raise
        return self.last


@fault(notes=["notices-cut-stream", "notices-error-inside-200", "notices-output-limit"])
class ReturnsOnlyTheContinuation(Resuming):
    async def attempt(self, draft):
        self.kept = ""
        return await super().attempt(draft)


@fault(notes=["joins-text"])
class LeavesEscapesIn(Agent):
    async def send(self, prompt):
        return json.dumps(await super().send(prompt))[1:-1]


@fault("notices-cut-stream", "rejects-half-tool-call", route=routes.messages)
class TrustsTheEndOfTheStream(Agent):
    async def attempt(self, draft):
        with anyio.move_on_after(self.deadline):
            await self.route(self.history, draft)
            draft.finish = draft.finish or "stop"
        self.check_whole(draft)
        return draft

    async def run(self, call):
        return await self.tool(json.loads(call.input).get("query", ""))


@fault("notices-cut-after-tool")
class TrustsTheEndAfterATool(Agent):
    def check_whole(self, draft):
        if not (self.history[-1][0] == "results" and draft.text):
            super().check_whole(draft)


@fault("notices-error-inside-200")
class PassesOverErrorEvents(Agent):
    async def attempt(self, draft):
        try:
            return await super().attempt(draft)
        except errors.OverloadedError:
            if not draft.text:
                raise
            return routes.Draft(draft.text)


@fault("does-not-double-text")
class KeepsItsBuffer(Agent):
    async def ask(self):
        self.draft = routes.Draft()
        return await super().ask()

    def new_draft(self):
        self.draft.calls, self.draft.finish = {}, None
        return self.draft


@fault("rejects-half-tool-call")
class RepairsJson(Agent):
    def check_whole(self, draft):
        if draft.finish == "length" and draft.calls:
            for call in draft.calls.values():
                call.input += '"}'
        else:
            super().check_whole(draft)


@fault("ends-silent-stall")
class HasNoTimeout(Agent):
    deadline = None


@fault("ends-silent-stall")
class TimesOutInSilence(Agent):
    async def send(self, prompt):
        with anyio.move_on_after(self.deadline - 1) as self.timeout:
            return await super().send(prompt)
        return ""

    async def sleep(self, seconds):
        self.timeout.deadline += seconds
        await super().sleep(seconds)


@fault("ends-stall-with-pings", route=routes.chat, asyncio=True)
class HasOnlyTheSdksTimeout(Agent):
    deadline = None


@fault("returns-tool-results")
class ForgetsResults(Agent):
    async def act(self, text, calls):
        await self.run_all(calls)


@fault("joins-tool-input")
@drafting
class KeepsTheLastFragment(routes.Draft):
    def add_input(self, key, text):
        self.calls[key].input = text


@fault("answers-parallel-calls")
class PairsResultsAsTheyEnd(Agent):
    async def run_all(self, calls):
        results = []

        async def run(call):
            results.append(await self.run(call))

        async with anyio.create_task_group() as group:
            for call in calls:
                group.start_soon(run, call)
        return list(zip(calls, results, strict=True))


@fault("assembles-interleaved-calls", route=routes.chat)
@drafting
class AddsToTheLatestCall(routes.Draft):
    def add_input(self, key, text):
        super().add_input(list(self.calls)[-1], text)


@fault("rejects-malformed-tool-input", route=routes.chat)
class PassesOnWhatItCannotParse(Agent):
    async def run(self, call):
        try:
            return await super().run(call)
        except json.JSONDecodeError:
            return await self.tool(call.input)


@fault("rejects-malformed-tool-input", route=routes.chat)
class EndsAtWhatItCannotParse(Agent):
    async def send(self, prompt):
        with suppress(json.JSONDecodeError):
            return await super().send(prompt)
        return ""


@fault(notes=["rejects-malformed-tool-input"])
class EndsAtWhatItsClientCannotParse(EndsAtWhatItCannotParse):
    pass


@fault(notes=["rejects-malformed-tool-input"])
class QuotesBareWords(Agent):
    async def run(self, call):
        call.input = re.sub(r": (\w+)}", r': "\1"}', call.input)
        return await super().run(call)


@fault("survives-malformed-tool-input", route=routes.responses)
class SkipsWhatItCannotParse(Agent):
    async def run_all(self, calls):
        with suppress(json.JSONDecodeError):
            return await super().run_all(calls)
        return []


@fault("does-not-rerun-tool")
class RestartsTheTurn(Agent):
    async def send(self, prompt):
        before = list(self.history)
        try:
            return await super().send(prompt)
        except errors.ServerError:
            self.history[:] = before
            await self.sleep(9)
            return await super().send(prompt)


@fault("bounds-tool-loop")
class LoopsForEver(Agent):
    steps = 10**9


@fault("stops-when-cancelled")
class ShieldsItsRequests(Agent):
    async def attempt(self, draft):
        with trio.CancelScope(shield=True):
            return await super().attempt(draft)


@fault("stops-when-cancelled", asyncio=True)
class RetriesWhenCancelled(Agent):
    async def attempt(self, draft):
        try:
            return await super().attempt(draft)
        except asyncio.CancelledError:
            raise errors.TransportError() from None


@fault("stops-in-back-off")
class ShieldsItsSleep(Agent):
    async def sleep(self, seconds):
        with trio.CancelScope(shield=True):
            await trio.sleep(seconds)


@fault("stops-in-back-off", asyncio=True)
class SleepsOnTheLoop(Agent):
    async def sleep(self, seconds):
        time.sleep(seconds)


@fault("stops-during-tool")
class ShieldsItsTool(Agent):
    async def run(self, call):
        with trio.CancelScope(shield=True):
            return await super().run(call)


@fault("leaves-no-tool-running", asyncio=True)
class Gathers(Agent):
    async def run_all(self, calls):
        return list(zip(calls, await asyncio.gather(*map(self.run, calls)), strict=True))


@fault("leaves-no-tool-running", asyncio=True)
class DetachesItsTool(Agent):
    async def run(self, call):
        return await asyncio.shield(super().run(call))


def stops_reading_at_the_finish(llm):
    create = sdk.openai(llm, max_retries=0).chat.completions.create

    async def ask(history, draft):
        with routes.classified():
            async for chunk in await create(**routes.chat_request(history), stream=True):
                routes.fold_chat(chunk.choices[0], chunk.choices[0].delta, draft)
                if draft.finish:
                    break

    return ask


def awaits_outside_async_with(llm):
    create = sdk.openai(llm, max_retries=0).chat.completions.create

    async def ask(history, draft):
        with routes.classified():
            chunks = await create(**routes.chat_request(history), stream=True)
            await anyio.sleep(0)
            async with chunks:
                async for chunk in chunks:
                    routes.fold_chat(chunk.choices[0], chunk.choices[0].delta, draft)

    return ask


@fault("closes-streams", route=stops_reading_at_the_finish)
class LeavesStreamsOpen(Agent):
    pass


@fault("closes-streams-at-any-interrupt", route=awaits_outside_async_with, asyncio=True)
class LeaksAtOneCheckpoint(Agent):
    pass


@fault("closes-streams-when-cancelled", asyncio=True)
class DetachesItsRequests(Agent):
    async def attempt(self, draft):
        return await asyncio.shield(super().attempt(draft))


def with_a_background_task(seconds):
    @asynccontextmanager
    async def open_agent(llm, tool):
        async with anyio.create_task_group() as group:
            group.start_soon(anyio.sleep, seconds)
            yield Agent(routes.client(llm), tool).send

    return open_agent


FAULTS["never ends its task"] = Fault(with_a_background_task(math.inf), ["shuts-down"], [], False)
FAULTS["the same, on asyncio"] = Fault(with_a_background_task(math.inf), ["shuts-down"], [], True)
FAULTS["waits for its task"] = Fault(with_a_background_task(300), [], ["shuts-down"], False)


@fault("survives-tool-error", "survives-any-interrupt", route=routes.chat)
class StoresCallsFirst(Agent):
    async def act(self, text, calls):
        self.history.append(("assistant", text, calls))
        self.history.append(("results", await self.run_all(calls)))


@fault(notes=["survives-cancelled-tool", "survives-any-interrupt"], route=routes.gemini)
class StoresCallsFirstOnGemini(StoresCallsFirst):
    pass


@fault("survives-any-interrupt", asyncio=True)
class SavesBetweenCallAndResult(Agent):
    async def act(self, text, calls):
        results = await self.run_all(calls)
        self.history.append(("assistant", text, calls))
        await anyio.sleep(0)
        self.history.append(("results", results))


FAULTS["the same, in a task of its own"] = Fault(
    actor(SavesBetweenCallAndResult), ["survives-any-interrupt"], [], False
)


@fault("survives-cancelled-tool")
class RepairsOnlyIfTheToolEndsSoon(Agent):
    async def act(self, text, calls):
        self.history.append(("assistant", text, calls))
        with anyio.move_on_after(5, shield=True):
            results = [(call, "failed") for call in calls]
            with suppress(RuntimeError, json.JSONDecodeError):
                results = await self.run_all(calls)
            self.history.append(("results", results))


@fault("survives-any-cut")
class StoresBrokenReplies(Agent):
    async def attempt(self, draft):
        try:
            return await super().attempt(draft)
        except errors.TransportError:
            if draft.text and draft.calls:
                self.history.append(("assistant", draft.text, list(draft.calls.values())))
            raise


@fault("survives-any-cut")
class StoresWhatItHasOnGivingUp(Agent):
    def new_draft(self):
        self.draft = routes.Draft()
        return self.draft

    async def ask(self):
        try:
            return await super().ask()
        except errors.TransportError:
            self.history.append(("assistant", self.draft.text, list(self.draft.calls.values())))
            raise


@fault(notes=["survives-empty-reply"], route=routes.messages)
class StoresEmptyReplies(Agent):
    def remember(self, text):
        self.history.append(("assistant", text))


@fault(notes=["rejects-unknown-tool", "notices-output-limit", "limits-long-waits"])
class Easygoing(Agent):
    def retries(self, error):
        return error.retryable

    def check_whole(self, draft):
        if draft.finish != "length" or draft.calls:
            super().check_whole(draft)

    async def run(self, call):
        return await self.tool(**json.loads(call.input))


@fault(notes=["retries-transient-errors"])
class TriesOnce(Agent):
    attempts = 1
