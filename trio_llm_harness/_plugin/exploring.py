"""Runs a test that has `@pytest.mark.explore`."""

from __future__ import annotations

import hashlib
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._data.failures import HarnessError
from .._explore import Counterexample
from .._explore.findings import replay_token, retry_tokens
from .._explore.runner import Runner
from .._explore.search import Search
from .._explore.tree import Shard
from .._explore.trial import Trial
from .marker import PROPERTY, SHARD, options_of
from .private import uncaptured

if TYPE_CHECKING:
    from .item import HarnessTest

__tracebackhide__ = True


def explore_item(item: HarnessTest, run: Callable[[Trial], object]) -> None:
    try:
        _explore(item, run)
    except Counterexample as error:
        item.timeline = error.timeline
        if error.__cause__ is not None:  # --pdb then opens where the test failed
            error.__traceback__ = error.__cause__.__traceback__
        raise


def _explore(item: HarnessTest, run: Callable[[Trial], object]) -> None:
    options = options_of(item)
    token = item.config.getoption("llm_replay") or options.get("replay")
    params: dict[str, Any] = item.callspec.params if hasattr(item, "callspec") else {}
    runner = Runner(run, lambda token: _command(item, token), lambda text: _show_progress(item, text))
    search = Search(
        runner,
        schedules=options.get("schedules", 0),
        seed=options.get("seed", item.config.getoption("llm_seed")),
        max_runs=options.get("max_runs"),
        shard=Shard(params.get(SHARD, 0), options.get("shards", 1)),
    )
    if token is not None:
        steps = replay_token(runner, token)
        _summarise(item, "; ".join(["1 run, replayed", *steps]))
        return

    # A token does not hold Hypothesis's example, which has a store of its own.
    cache = None if item.hypothesis else getattr(item.config, "cache", None)
    key = f"llm_harness/tokens/{hashlib.sha256(item.nodeid.encode()).hexdigest()[:32]}"
    known: Any = cache.get(key, None) if cache else None
    retry_tokens(
        runner, [token for token in known if isinstance(token, str)] if isinstance(known, list) else []
    )
    try:
        result = search.explore(all_or_nothing=options.get("max_runs") is None)
    except Counterexample as error:
        if cache:
            cache.set(key, error.tokens)
        raise
    if cache and known:
        cache.set(key, [])
    if search.capped:
        raise HarnessError(
            f"the exploration needs more than max_runs ({search.max_runs:,}), so it stopped short of its "
            "end. No run had failed.\nRaise it with @pytest.mark.explore(max_runs=...), or make the "
            "test smaller: the runs of its choices multiply."
        )
    caveats = {
        "a job never ended by itself, and was interrupted there": search.coverage.endless,
        "it made no choice, and task orders need schedules=": result.runs == 1 and "shards" not in options,
    }
    _summarise(item, "; ".join([str(result), *(text for text, applies in caveats.items() if applies)]))


def _summarise(item: HarnessTest, text: str) -> None:
    item.user_properties[:] = [
        *(pair for pair in item.user_properties if pair[0] != PROPERTY),
        (PROPERTY, text),
    ]


def _command(item: HarnessTest, token: str) -> str:
    start = item.config.invocation_params.dir
    path = item.path.relative_to(start) if item.path.is_relative_to(start) else item.path
    node = f"{path.as_posix()}::{item.nodeid.partition('::')[2]}"
    return f"pytest {shlex.quote(node)} --llm-replay={token}"


def _show_progress(item: HarnessTest, text: str) -> None:
    with uncaptured(item.config):
        print(f"\nexploring {item.nodeid}: {text}", end=" ", file=sys.stderr, flush=True)
