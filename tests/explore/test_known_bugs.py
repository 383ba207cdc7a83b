import pytest

from trio_llm_harness import Counterexample, explore

from .bugs import BUGS, RACES
from .runtimes import OnTrio, in_asyncio

PROGRAMS = pytest.mark.parametrize(
    ("name", "library"), [*((name, "trio") for name in BUGS), *((name, "asyncio") for name in RACES)]
)


def as_test(name, library, fixed):
    if library == "asyncio":
        return in_asyncio(BUGS[name], fixed)
    return lambda harness: BUGS[name](OnTrio(harness), fixed)


@PROGRAMS
def test_the_bug_is_found_shrunk_and_replayed(name, library):
    for seed in range(3):
        with pytest.raises(Counterexample) as found:
            explore(as_test(name, library, fixed=False), schedules=300, seed=seed)
        assert len(found.value.steps) <= 3
        with pytest.raises(Counterexample) as again:
            explore(as_test(name, library, fixed=False), replay=found.value.token)
        assert (again.value.steps, again.value.token) == (found.value.steps, found.value.token)
        assert type(again.value.__cause__) is type(found.value.__cause__)


@PROGRAMS
def test_the_fix_gives_no_false_alarm(name, library):
    schedules = 1_000 if library == "trio" else 100
    result = explore(as_test(name, library, fixed=True), schedules=schedules)
    assert (result.schedules, result.exhausted) == (schedules, True)
