"""Puts the `time` module on the virtual clock, for an agent that knows nothing of it."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType, ModuleType

import trio

from .._core import threads
from .._core.harness import Harness
from .._core.sites import is_library, is_plumbing
from .._core.stacks import own_stack
from ..sdk import _bridge

_REAL = {name: getattr(time, name) for name in ("monotonic", "perf_counter", "sleep", "time")}
_WORKERS = ("trio._threads", "anyio._backends.", "trio_llm_harness._core.aio.threads")

Alias = tuple[ModuleType, str, str]


def find_aliases() -> list[Alias]:
    """What the user's modules have taken with `from time import ...`."""
    return [
        (module, alias, name)
        for module in list(sys.modules.values())
        if type(module) is ModuleType and not is_library(vars(module).get("__file__") or "<frozen")
        for alias, value in list(vars(module).items())
        for name, real in _REAL.items()
        if value is real
    ]


@contextmanager
def virtual_time(harness: Harness, aliases: list[Alias], on_block: Callable[[float], None]) -> Iterator[None]:
    """`patch_time`, and `time.sleep` too. `on_block` hears of each sleep that blocks the event loop."""
    real_sleep, loop_thread = time.sleep, threading.get_ident()

    def sleep(seconds: float) -> None:
        caller = sys._getframe(1)
        if threading.get_ident() != loop_thread and _is_agents_worker(caller):
            _bridge.bridge_to(harness._world).run(lambda _: trio.sleep(seconds))
        elif is_plumbing(caller):
            real_sleep(seconds)
        elif threading.get_ident() == loop_thread:
            on_block(seconds)
            harness._world.clock.mock.jump(seconds)
        else:
            _bridge.sleep(seconds)

    with harness.patch_time(), ExitStack() as undo:
        for module, alias, name in [(time, "sleep", "sleep"), *aliases]:
            undo.callback(setattr, module, alias, getattr(module, alias))
            setattr(module, alias, sleep if name == "sleep" else getattr(time, name))
        yield


def _is_agents_worker(caller: FrameType) -> bool:
    """Whether a `to_thread` worker was handed `time.sleep` itself, or the user's code that calls it."""
    workers = [threads.module(frame).startswith(_WORKERS) for frame in own_stack(caller)]
    return workers[0] or (any(workers) and not is_library(caller.f_code.co_filename))
