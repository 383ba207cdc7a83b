"""Every private name of Trio that the library relies on.

Trio has no public way to be told that the run is idle, to order a batch of runnable tasks, or to raise
an exception in a shielded task. Instruments come close, but each costs every step 40% of a checkpoint.
"""

import functools
import threading
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import outcome
import trio
from trio.lowlevel import Task
from trio.testing import MockClock

from .._data.failures import Misuse
from .._data.moved import require, require_variables

__tracebackhide__ = True

# Functions of Trio that are recognised by name on a task's or a thread's stack.
RUN_LOOP = "unrolled_run"
AWAITS_THREAD = "to_thread_run_sync"
RUNS_WORKER = "worker_fn"
SERVES_THREAD = "run_system"
THREAD_AWAITS_TRIO = "_send_message_to_trio"
THREAD_LINK = "task_register"  # a local that AWAITS_THREAD shares with its RUNS_WORKER
_GC_TASK_PREFIX = "close asyncgen"

_run: Any = trio._core._run


_TRIO = f"trio {trio.__version__}"
_require = functools.partial(require, _TRIO)

_require(trio, "_threads", "_subprocess")
_require(trio._core, "_thread_cache", "_traps", "_entry_queue")
_require(_run, "TheIOManager", "_r", "_ALLOW_DETERMINISTIC_SCHEDULING", "GLOBAL_RUN_CONTEXT", RUN_LOOP)
_require(_run.Runner, "clock_autojump_threshold", "deadlines", "entry_queue", "io_manager", "runq", "tasks")
_require(_run.Runner, "clock", "instruments")
_require(_run.Deadlines, "_active", "next_deadline")
_require(trio._core._entry_queue.EntryQueue, "idempotent_queue", "queue")
_require(Task, "_abort_func", "_attempt_abort", "_counter", "_next_send")
_require(MockClock(), "_autojump", "_try_resync_autojump_threshold", "_virtual_base")
_require(trio._threads, AWAITS_THREAD, THREAD_AWAITS_TRIO)
_require(trio._threads.Run, SERVES_THREAD)
_require(trio.Cancelled, "_create")
require_variables(_TRIO, trio._threads.to_thread_run_sync.__code__, THREAD_LINK)
require_variables(_TRIO, _run.run.__code__, "gen")

# Modules of Trio that are recognised by name on a stack.
THREADS_MODULE = trio._threads.__name__
POOL_MODULE = trio._core._thread_cache.__name__
TRAPS_MODULE = trio._core._traps.__name__
ENTRY_QUEUE_MODULE = trio._core._entry_queue.__name__
PROCESS_MODULE = trio._subprocess.__name__
IO_MODULE = _run.TheIOManager.__module__


class _Order(threading.local):
    """Stands in for the scheduler's `random.Random`, with a `shuffle` for each thread's own run."""

    shuffle = _run._r.shuffle
    random = _run._r.random
    uniform = _run._r.uniform


_order = _Order()
_switch_lock = threading.Lock()
_saved_switches: list[tuple[object, bool]] = []


class _SkippingQueue(deque[Task]):
    """Stands in for the run queue. See `Loop.skip_turns`."""

    __slots__ = ("_calls", "_context", "_go_on", "_idempotent_calls", "_instruments", "_runner")

    def __init__(self, runner: Any, go_on: Callable[[Task], bool]) -> None:
        super().__init__(runner.runq)
        self._runner, self._go_on = runner, go_on
        self._context, self._instruments = vars(_run.GLOBAL_RUN_CONTEXT), runner.instruments.data
        self._calls, self._idempotent_calls = runner.entry_queue.queue, runner.entry_queue.idempotent_queue

    def append(self, task: Task) -> None:
        runner = self._runner
        if (
            self._context.get("task") is not task
            or "after_task_step" in self._instruments
            or self._calls
            or self._idempotent_calls
            or (runner.deadlines._active and runner.deadlines.next_deadline() <= runner.clock.current_time())
            or not self._go_on(task)
        ):
            deque.append(self, task)


class Loop:
    """The Trio run loop of this thread."""

    def __init__(self, clock: MockClock) -> None:
        self._clock: Any = clock
        self._runner = _run.GLOBAL_RUN_CONTEXT.runner
        self.next_timer: Callable[[], float] = self._runner.deadlines.next_deadline
        self.queue: deque[Task] = self._runner.runq
        """The tasks of the next batch."""

    @contextmanager
    def hooked(self, on_batch: Callable[[list[Task]], None], on_idle: Callable[[], None]) -> Iterator[None]:
        """Have `on_batch` order each batch (the last task runs first), and `on_idle` replace autojump."""
        if "shuffle" in vars(_order):
            raise Misuse("a harness is already open in this Trio run: use that one, and harness.new_llm()")
        with _switch_lock:
            # Whoever leaves last restores what the first to enter found.
            found = (_run._r, _run._ALLOW_DETERMINISTIC_SCHEDULING)
            _saved_switches.append(_saved_switches[0] if _saved_switches else found)
            _run._r, _run._ALLOW_DETERMINISTIC_SCHEDULING = _order, True
        _order.shuffle = on_batch
        self._clock._autojump = on_idle
        self._clock._try_resync_autojump_threshold = lambda: None
        self.patience = 0
        try:
            yield
        finally:
            del _order.shuffle, self._clock._autojump, self._clock._try_resync_autojump_threshold
            self.patience = self._clock.autojump_threshold
            with _switch_lock:
                found = _saved_switches.pop()
                if not _saved_switches:
                    _run._r, _run._ALLOW_DETERMINISTIC_SCHEDULING = found

    @property
    def patience(self) -> float:
        """How many real seconds the loop must be idle before it calls `on_idle`."""
        seconds: float = self._runner.clock_autojump_threshold
        return seconds

    @patience.setter
    def patience(self, seconds: float) -> None:
        self._runner.clock_autojump_threshold = seconds

    def skip_turns(self, go_on: Callable[[Task], bool]) -> None:
        """For the rest of the run, offer `go_on` each task that has just passed a checkpoint.

        If it returns true it has taken the task, which is then not queued. It is not asked while an
        instrument has yet to see the step, or if a turn of the loop would find a timer or a thread's call.
        """
        self.queue = self._runner.runq = _SkippingQueue(self._runner, go_on)

    def hurry(self, batch: list[Task]) -> None:
        """Move the task that has just been started into the batch that is running, to go next."""
        batch.append(self._runner.runq.pop())

    def waits_for_io(self) -> bool:
        """Whether any task but Trio's own wake-up task waits on a file descriptor."""
        stats = self._runner.io_manager.statistics()
        waiting: int = sum([getattr(stats, name) for name in stats.__match_args__ if "waiting" in name])
        return waiting > 1

    def has_news(self) -> bool:
        """Whether another thread has called into Trio since the loop last looked."""
        return bool(self._runner.entry_queue.size())

    def abandon(self, body: Task) -> None:
        """Keep this run's tasks from ever running again, even when the interpreter exits.

        Outside the run every `await` fails at once, so one that catches everything in a loop would spin.
        """
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object([body, *self._runner.tasks]))
        self._runner.tasks.clear()
        self._runner.entry_queue.done = True  # so that a thread that ends later reports to nobody

    def set_time(self, time: float) -> None:
        """`MockClock.jump` adds a difference, which can land a rounding error short of a timer."""
        if self._clock.rate:
            self._clock.jump(max(0, time - self._clock.current_time()))
        else:
            self._clock._virtual_base = time


def is_closed(nursery: trio.Nursery) -> bool:
    """A nursery refuses new tasks one checkpoint before its block is left."""
    return nursery._closed


def close_run_loop(error: BaseException) -> None:
    """If a signal handler raised `error` while `trio.run` polled for I/O, finish that run's loop."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code is trio.run.__code__ and "gen" in frame.f_locals:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                frame.f_locals["gen"].close()


def throw(task: Task, error: BaseException) -> None:
    """Raise `error` in `task` where it waits, shielded or not, as Trio delivers Ctrl-C."""
    private: Any = task

    def raise_error() -> NoReturn:
        raise error

    if isinstance(private._next_send, outcome.Outcome):
        private._next_send = outcome.Error(error)
        return
    if private._abort_func is not None:
        private._attempt_abort(raise_error)
    if private._next_send is None and any(
        f.f_code.co_name == AWAITS_THREAD for f, _ in task.iter_await_frames()
    ):
        trio.lowlevel.add_instrument(_AfterThread(task, error))


class _AfterThread(trio.abc.Instrument):
    """A wait for a thread cannot be aborted, so the error takes the place of the thread's result."""

    def __init__(self, task: Any, error: BaseException) -> None:
        self._task = task
        self._error = error

    def before_task_step(self, task: Task) -> None:
        if task is self._task and isinstance(getattr(self._task._next_send, "value", None), outcome.Outcome):
            self._task._next_send = outcome.Error(self._error)
            trio.lowlevel.remove_instrument(self)


def in_garbage_collection() -> bool:
    """Whether the current task is one that Trio started to finalise an abandoned async generator."""
    return trio.lowlevel.in_trio_task() and trio.lowlevel.current_task().name.startswith(_GC_TASK_PREFIX)


def cancelled(reason: str) -> BaseException:
    """A `trio.Cancelled`, for a thread that no cancel scope reaches."""
    return trio.Cancelled._create(source="explicit", reason=reason)


def creation_order(task: Task) -> int:
    return task._counter
