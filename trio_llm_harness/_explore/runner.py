"""Makes single runs of an explored test, sorts out how each ended, and shows progress."""

from collections.abc import Callable

from .._core.clock import real_time
from .._core.collector import collector_paused
from .._data.values import plural
from .failures import is_failure, is_skip, raised_at
from .plan import write_token
from .trial import Trial

__tracebackhide__ = True

PROGRESS_SECONDS = 5.0


class Runner:
    """`run` runs the test once, with the trial as its explorer. `command` says how to replay a token."""

    def __init__(
        self, run: Callable[[Trial], object], command: Callable[[str], str], progress: Callable[[str], object]
    ) -> None:
        self._run, self.command, self._progress = run, command, progress
        self.runs = 0
        """Those that count: reruns that only check or shrink a failure do not."""
        self.phase = "trying every combination of choices"
        self.notes: list[str] = []
        """What would be lost if Ctrl-C or the like ended the exploration now."""
        self._told_at = real_time()

    def attempt(self, trial: Trial) -> Trial:
        try:
            # Finalisers would run at a moment that no token holds, and old clients start tasks in them.
            with collector_paused:
                self._run(trial)
        except BaseException as error:
            if not hasattr(trial, "world") or (type(error) is TypeError and raised_at(error) is None):
                raise  # the test never began
            if is_skip(error):
                trial.skip = error
            elif is_failure(error):
                trial.failure = error
            else:
                error.add_note(f"To repeat the run that it ended: {self.command(write_token(trial.plan))}")
                for note in self.notes:
                    error.add_note(note)
                raise
        if real_time() - self._told_at > PROGRESS_SECONDS:
            self._progress(f"{plural(self.runs, 'run')} so far, {self.phase}")
            self._told_at = real_time()
        return trial
