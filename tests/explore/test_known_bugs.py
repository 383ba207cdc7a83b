import pytest

from trio_llm_harness import Counterexample, explore

from .bugs import BUGS
from .runtimes import OnTrio


def as_test(name, fixed):
    return lambda harness: BUGS[name](OnTrio(harness), fixed)


@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_found_shrunk_and_replayed(name):
    for seed in range(3):
        with pytest.raises(Counterexample) as found:
            explore(as_test(name, fixed=False), schedules=300, seed=seed)
        assert len(found.value.steps) <= 3
        with pytest.raises(Counterexample) as again:
            explore(as_test(name, fixed=False), replay=found.value.token)
        assert (again.value.steps, again.value.token) == (found.value.steps, found.value.token)
        assert type(again.value.__cause__) is type(found.value.__cause__)


@pytest.mark.parametrize("name", BUGS)
def test_the_fix_gives_no_false_alarm(name):
    result = explore(as_test(name, fixed=True), schedules=1_000)
    assert (result.schedules, result.exhausted) == (1_000, True)
