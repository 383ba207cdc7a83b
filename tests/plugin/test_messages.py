"""What a user reads when a test fails: what happened, at which line of theirs, and what to do."""

import pytest

CASES = {
    "unexpected request": (
        """
        async def test(harness, llm):
            llm.push("first")
            llm.push("weather", when=lambda request: request.tools)
            await llm.client.generate("one")
            with contextlib.suppress(Exception):
                await llm.client.generate("two")
        """,
        """
        *trio_llm_harness.UnexpectedRequest: request #2 has no scripted reply.
        *it asks: user: 'two'
        *sent from test_user.py:8: await llm.client.generate("two")
        *its when= does not match: text 'weather', scripted at test_user.py:5: llm.push(*
        *request #1 was: answered with text 'first'
        *add a reply with llm.push(...) or llm.always(...).
        """,
    ),
    "unused reply": (
        """
        async def test(llm):
            llm.push("one", reply.tool_call("search", {"q": "x"}))
            await llm.client.generate("hi")
        """,
        """
        *1 pushed reply was never used: the code made 1 request.
        *call search({'q': 'x'}), scripted at test_user.py:4: llm.push(*
        *optional=True.
        """,
    ),
    "leaked stream": (
        """
        async def test(llm):
            llm.push(reply.text("a", "b"))
            stream = await sdk.openai(llm).chat.completions.create(model="m", messages=HI, stream=True)
            await anext(stream)
        HI = [{"role": "user", "content": "hi"}]
        """,
        """
        *the stream of request #1 was never closed.
        *opened at test_user.py:5: stream = await sdk.openai(llm)*
        *Open the stream with `async with`*
        """,
    ),
    "faulty reply function": (
        """
        async def test(llm):
            llm.always(lambda request: request.user_texts[5])
            with contextlib.suppress(Exception):
                await llm.client.generate("hi")
        """,
        """
        > * llm.always(lambda request: request.user_texts?5?)
        *the reply function raised IndexError: * for request #1. That fails the test, even if*
        """,
    ),
    "unread job failure": (
        """
        async def work():
            raise KeyError("boom")
        async def test(harness):
            harness.start(work)
        """,
        """
        > * raise KeyError("boom")
        *KeyError: 'boom'
        *job work (started at test_user.py:6) failed, and the test never read its result.*job.result()*
        """,
    ),
    "refused request": (
        """
        async def test(llm):
            messages = [{"role": "tool", "tool_call_id": "c1", "content": "x"}]
            with contextlib.suppress(Exception):
                await sdk.openai(llm).chat.completions.create(model="m", messages=messages)
        """,
        """
        *request #1 breaks the rule 'tool-result-without-call', so the real provider would refuse it.
        *sent from test_user.py:6: *
        *llm.ignore_rules('tool-result-without-call').
        """,
    ),
    "stall": (
        """
        async def ask(llm):
            await llm.client.generate("hi")
        async def test(harness, llm):
            llm.push("ok")
            with llm.gate():
                harness.start(ask, llm)
                await llm.wait(2)
        """,
        """
        > * await llm.wait(2)
        *Stalled: nothing can run any more; the test waits for request #2, but only 1 arrived
        *the test, at test_user.py:9: await llm.wait(2)
        *job ask, at test_user.py:4: await llm.client.generate("hi")
        *request #1 is held at gate 1 (made at test_user.py:7), which was never released
        """,
    ),
    "spinning task": (
        """
        async def spin():
            while True:
                await trio.sleep(0)
        async def test(harness):
            harness.limits.idle_steps = 1000
            await harness.start(spin).result()
        """,
        """
        *Stalled: tasks took 1,000 steps with no request*
        *job spin, at test_user.py:5: await trio.sleep(0)
        *raise harness.limits.idle_steps.
        """,
    ),
    "runaway loop": (
        """
        async def test(llm):
            llm.always("again")
            while True:
                await llm.client.generate("go on")
        """,
        """
        *Stalled: request #1001 passes limits.requests (1,000). It asks: user: 'go on'
        *Look for a tool loop*
        * ... 1,88? more ...
        """,
    ),
    "unhandled request": (
        """
        async def test(harness, llm):
            async with harness.scenario(llm.client.generate, "hi"):
                pass
        """,
        """
        *request #1 was not handled by the scenario at test_user.py:4.
        *Answer it with *
        """,
    ),
    "forgotten await": (
        """
        async def test(harness):
            harness.advance(5)
        """,
        """
        *advance() was called without `await`, so it did nothing.
        *near test_user.py:4: harness.advance(5)
        """,
    ),
    "forgotten async with": (
        """
        async def test(harness):
            harness.scenario(trio.sleep, 1)
        """,
        """
        *a scenario was made and never entered*
        *made at test_user.py:4: *
        """,
    ),
    "forgotten with, in a test that passes": (
        """
        async def test(harness):
            harness.patch_time()
        """,
        """
        *patch_time() was called without `with`, so it did nothing*
        *made at test_user.py:4: *
        """,
    ),
    "forgotten with, in a test that fails": (
        """
        async def test(llm):
            sdk.intercept(llm)
            raise type("APIConnectionError", (Exception,), {})
        """,
        """
        *No request reached the fake model*
        *Also: Misuse: sdk.intercept() was called without `with`*
        """,
    ),
    "forgotten with, on expect": (
        """
        async def test(harness):
            from trio_llm_harness import Stalled
            harness.expect(Stalled)
        """,
        """
        *expect() was called without `with`, so it checked nothing*
        """,
    ),
    "awaited job": (
        """
        async def test(harness):
            await harness.start(trio.sleep, 1)
        """,
        """
        *use `await job.result()`*
        """,
    ),
    "asyncio code on Trio": (
        """
        async def test(harness):
            import asyncio
            await harness.start(asyncio.sleep, 1).result()
        """,
        """
        *Run it with harness.start_asyncio(...).
        """,
    ),
    "asyncio code on Trio, beside an asyncio job": (
        """
        async def test(harness):
            import asyncio
            harness.start_asyncio(asyncio.sleep, 5)
            await asyncio.sleep(1)
        """,
        """
        *Run it with harness.start_asyncio(...).
        """,
    ),
    "a starter of jobs given to scenario": (
        """
        async def test(harness):
            import asyncio
            async with harness.scenario(harness.start_asyncio, asyncio.sleep, 1):
                pass
        """,
        """
        *start_asyncio starts a job of its own*harness.scenario(start_asyncio(...)).
        """,
    ),
    "next_call with no scenario": (
        """
        async def test(harness, llm):
            harness.start(llm.client.generate, "hi")
            await llm.next_call()
        """,
        """
        *To answer it through next_call(), push reply.manual() or use harness.scenario().
        """,
    ),
    "pings for ever": (
        """
        async def test(harness, llm):
            harness.limits.idle_steps = 200
            llm.push(reply.text("a").then_hang(keepalive=5))
            async for _ in await sdk.openai(llm).responses.create(model="m", input="hi", stream=True):
                pass
        """,
        """
        *request #1 hangs, as scripted. Its pings hold off a read timeout: the caller needs a deadline*
        """,
    ),
    "own failure, with its hidden cause": (
        """
        async def test(llm):
            text = ""
            with contextlib.suppress(Exception):
                text = (await llm.client.generate("hi")).text
            assert text == "Hello"
        """,
        """
        > * assert text == "Hello"
        *Also: UnexpectedRequest: request #1 has no scripted reply.
        """,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_wording(project, case):
    source, expected = CASES[case]
    result = project(source)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([line.strip() for line in expected.strip().splitlines()])
    result.stdout.fnmatch_lines(["*timeline (virtual time)*", "*0.000 s *"])
    for hidden in ("trio_llm_harness/", "trio/_core", "contextlib.py", "ExceptionGroup", "During handling"):
        assert hidden not in result.stdout.str()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("llm.push(42)", "a reply must be a Reply, a str, an exception or a list of events, not int 42"),
        ("await harness.advance(-1)", "must be a finite, non-negative number of seconds, not -1"),
        ("reply.text('a').then_eof(after=2)", "after=2 is past the end: the reply has 1 delta"),
        ("harness.start(trio.sleep(1))", "Pass sleep itself, without calling it."),
        ("sdk.openai(harness)", "llm must be a fake model"),
        ("harness.choose(1, 2)", "Mark it with @pytest.mark.explore"),
    ],
)
def test_bad_input_is_shown_at_the_users_line(project, mistake, message):
    result = project(f"async def test(harness, llm):\n    {mistake}")
    result.stdout.fnmatch_lines([f">*{mistake}", f"E*{message}*", "test_user.py:4: *"])


def test_a_harness_kept_from_an_earlier_test(project):
    result = project("""
        kept = []
        async def test_first(llm):
            kept.append(llm)
        async def test_second(harness):
            kept[0].push("x")
        """)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(['>*kept?0?.push("x")', "E*this harness's test has ended*"])


def test_a_sync_test_is_told_to_be_async(project):
    result = project("def test(llm): pass")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*'llm' fixture works only as a parameter of an `async def` test*"])


def test_the_timeline_shows_times_and_causes(project):
    result = project("""
        async def test(harness, llm):
            llm.push(errors.RateLimitError(retry_after=5), reply.text("Hel", "lo"))
            messages = [{"role": "user", "content": "hi"}]
            await sdk.openai(llm).chat.completions.create(model="m", messages=messages)
            assert False
        """)
    result.stdout.fnmatch_lines(
        [
            "*0.000 s  request #1  user: 'hi'",
            "*0.000 s  request #1  failed: RateLimitError*",
            "*5.000 s  request #2  user: 'hi'",
            "*5.000 s  request #2  answered with text 'Hello'",
        ],
        consecutive=True,
    )
