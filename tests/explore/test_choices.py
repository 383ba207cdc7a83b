import gc
import itertools
import random

import pytest
import trio

from trio_llm_harness import (
    Counterexample,
    HarnessError,
    Misuse,
    NotRepeatable,
    StreamLeak,
    UnusedReply,
    explore,
    run,
    sdk,
)


def test_every_combination_runs_once_in_order():
    seen = []

    async def test(harness):
        seen.append((harness.choose(1, 2, 3), harness.choose("a", "b")))

    result = explore(test)
    assert seen == [*itertools.product((1, 2, 3), "ab")]
    assert (result.runs, result.exhausted) == (6, True)
    assert str(result) == "6 runs: 6 combinations of choices (exhaustive)"


def random_tree(rng, depth=4):
    return (
        [random_tree(rng, depth - 1) for _ in range(rng.randint(1, 3))]
        if depth and rng.random() < 0.8
        else []
    )


def paths(tree):
    return [(index, *rest) for index, branch in enumerate(tree) for rest in paths(branch)] or [()]


@pytest.mark.parametrize("seed", range(10))
def test_choices_may_depend_on_earlier_ones(seed):
    tree, seen = random_tree(random.Random(seed)), []

    async def test(harness):
        node, path = tree, ()
        while node:
            path += (harness.choose(*range(len(node))),)
            node = node[path[-1]]
        seen.append(path)

    explore(test)
    assert seen == paths(tree)


@pytest.mark.parametrize(
    ("max_runs", "runs", "exhausted"), [(3, 3, False), (4, 4, True), (6, 6, True), (None, 9, True)]
)
def test_max_runs(max_runs, runs, exhausted):
    async def test(harness):
        harness.choose(*"abcd")

    result = explore(test, schedules=5, max_runs=max_runs)
    assert (result.runs, result.exhausted) == (runs, exhausted)


def test_sampled_runs_draw_every_option():
    seen = []

    async def test(harness):
        seen.append(harness.choose(*"abc"))

    assert explore(test, schedules=30).schedules == 30
    assert set(seen[3:]) == set("abc")


def test_distinct_failures_are_grouped():
    async def test(harness):
        number = harness.choose(*range(10))
        assert number not in (2, 4, 5)
        if number > 7:
            raise KeyError(number)

    with pytest.raises(Counterexample) as caught:
        explore(test)
    error, text = caught.value, str(caught.value)
    assert (error.runs, type(error.__cause__)) == (3, AssertionError)
    assert "chose 2 at" in error.steps[0]
    assert "5 of 10 runs failed, in 2 different ways" in text
    assert "same failure:\n  chose 4 at" in text
    assert text.count("KeyError: ") == 1
    assert f'explore(test, replay="{error.token}")' in text
    with pytest.raises(Counterexample) as other:
        explore(test, replay=error.tokens[1])
    assert other.value.__cause__.args == (8,)


async def ends_once(harness, end):
    if harness.choose(False, True, False):
        end("here")


def test_pytest_fail_fails_one_run():
    with pytest.raises(Counterexample, match="run 2 failed: Failed: here"):
        explore(lambda harness: ends_once(harness, pytest.fail))


def test_a_skip_leaves_out_one_run_and_hides_no_other():
    async def skips(harness):
        pytest.skip(harness.choose("one", "other"))

    result = explore(lambda harness: ends_once(harness, pytest.skip))
    assert (result.runs, result.skipped) == (3, 1)
    with pytest.raises(pytest.skip.Exception):
        explore(skips)


def test_ctrl_c_ends_the_exploration_and_names_its_run():
    def press(text):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        explore(lambda harness: ends_once(harness, press))
    assert 'replay="v1-0-c1.3-' in caught.value.__notes__[-1]


def test_end_of_test_checks_apply_to_each_run():
    async def test(harness):
        harness.llm.always("hi")
        stream = await harness.llm.client.stream("x").__aenter__()
        if harness.choose(True, False):
            await stream.aclose()

    with pytest.raises(Counterexample) as caught:
        explore(test)
    assert isinstance(caught.value.__cause__, StreamLeak)


def test_a_reply_that_some_run_uses_is_not_unused():
    async def test(harness):
        harness.llm.push("one", "two")
        for _ in range(harness.choose(0, 2, 1)):
            await harness.llm.client.generate("x")

    assert explore(test).runs == 3


def test_a_reply_that_no_run_uses_is_reported_even_if_few_runs_push_it():
    async def test(harness):
        if harness.choose(False, True):
            harness.llm.push("one", "spare")
            await harness.llm.client.generate("x")

    with pytest.raises(UnusedReply, match=r"in any run.*\n.*spare"):
        explore(test)


def test_changing_options_are_reported_with_both_sides():
    counter = itertools.count(2)

    async def test(harness):
        harness.choose(*range(next(counter)))

    with pytest.raises(
        NotRepeatable, match=r"(?s)earlier run: choose at .* 2 options.*later run: .* 3 options"
    ):
        explore(test)


def test_a_failure_that_does_not_come_back_is_no_counterexample():
    counter = itertools.count()

    async def test(harness):
        harness.llm.always("hi")
        if next(counter) == 0:
            await harness.llm.client.generate("only once")
            raise ValueError("flake")

    with pytest.raises(NotRepeatable, match=r"(?s)only once.*ValueError: flake.*nothing more") as caught:
        explore(test)
    assert isinstance(caught.value.__cause__, ValueError)


def test_state_kept_between_runs_is_a_diagnosis():
    slots = trio.Semaphore(2)

    async def test(harness):
        harness.choose(*"abcd")
        await slots.acquire()

    with pytest.raises(NotRepeatable, match=r"(?s)passed.*Stalled.*state that outlives a run"):
        explore(test)


def test_nothing_leaks_out_of_an_exploration():
    async def test(harness):
        random.random()
        with harness.patch_time():
            assert harness.choose(1, 2) == 1

    loop = trio._core._run
    before = (random.getstate(), loop._r, loop._ALLOW_DETERMINISTIC_SCHEDULING)
    with pytest.raises(Counterexample):
        explore(test, schedules=3)
    assert (random.getstate(), loop._r, loop._ALLOW_DETERMINISTIC_SCHEDULING) == before


def test_no_finaliser_of_an_earlier_run_lands_in_a_later_one():
    in_run = []

    class Client:
        def __del__(self):
            in_run.append(trio.lowlevel.in_trio_run())

    async def test(harness):
        harness.choose(*range(5))
        client = Client()
        client.cycle = client
        assert [[] for _ in range(20_000)]

    explore(test)
    gc.collect()
    assert (in_run, gc.isenabled()) == ([False] * 5, True)


def test_a_key_stays_out_of_the_report():
    key = "sk-live-0123456789abcdef"

    async def test(harness):
        harness.llm.push("ok")
        client = sdk.openai(harness.llm, api_key=harness.choose(key))
        await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
        raise RuntimeError(f"refused {key}")

    with pytest.raises(Counterexample, match=r"refused \[hidden\]") as caught:
        explore(test)
    assert key not in str(caught.value) + caught.value.steps[0]


async def nothing(harness):
    pass


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"schedules": -1}, ValueError),
        ({"schedules": 1.5}, TypeError),
        ({"max_runs": 0}, ValueError),
        ({"seed": "1"}, TypeError),
        ({"replay": 3}, TypeError),
    ],
)
def test_bad_options_are_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        explore(nothing, **options)


def test_a_plain_function_is_refused_and_not_explored():
    with pytest.raises(TypeError, match="must be an async function"):
        explore(lambda harness: None)


def test_explore_inside_a_run_says_what_to_do():
    async def test(harness):
        explore(nothing)

    with pytest.raises(Misuse, match="mark the async test"):
        run(test)


def test_choosing_outside_an_exploration_fails():
    async def test(harness):
        harness.choose(1)

    with pytest.raises(HarnessError, match="not being explored"):
        run(test)
