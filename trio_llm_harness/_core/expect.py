"""`harness.expect`: a block that must produce a failure, which is then forgiven."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, Self, TypeVar

from .._data.failures import HarnessError, Stalled, TaskLeak
from .._data.values import wrong_type
from .ledger import Aborted, leaves
from .sites import Site
from .verdict import stream_leak, unused_reply

if TYPE_CHECKING:
    from .world import World

__tracebackhide__ = True

E = TypeVar("E", bound=HarnessError)


class Expectation(Generic[E]):
    """What `harness.expect` returns."""

    error: E
    """After the block: the first error that matched."""

    def __init__(self, world: World, kind: type[E], site: Site) -> None:
        if not (isinstance(kind, type) and issubclass(kind, HarnessError)):
            raise wrong_type("expect's argument", "a HarnessError type (for others, use pytest.raises)", kind)
        self._world = world
        self._kind = kind
        world.unentered[self] = ("expect() was called without `with`, so it checked nothing.", site)

    def __enter__(self) -> Self:
        self._world.unentered.pop(self, None)
        self._earlier = {id(error): error for error in self._world.ledger.errors}
        self._earlier_streams = {*self._world.open_streams, *self._world.collected_streams}
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> bool:
        escaping = [] if raised is None else leaves(raised)
        recorded = [error for error in self._world.ledger.errors if id(error) not in self._earlier]
        found = [error for error in (*escaping, *recorded) if isinstance(error, self._kind)]
        if not found and raised is None:
            found = self._leftovers()
            if not found:
                instead = f", only {type(recorded[0]).__name__}" if recorded else ""
                raise HarnessError(f"expected {self._kind.__name__}, but the block produced none{instead}")
        if not found:
            return False
        self.error = found[0]
        self._world.ledger.forgive([*found])
        ours = (self._kind, Aborted) if any(isinstance(e, Stalled) for e in found) else self._kind
        return all(isinstance(error, ours) for error in escaping)

    def _leftovers(self) -> list[E]:
        """Bring forward the checks that otherwise run when the test ends."""
        world = self._world
        if (
            world.asyncio is not None
            and issubclass(TaskLeak, self._kind)
            and (left := world.asyncio.leak(excuse=True))
        ):
            return [left]
        if isinstance(leak := stream_leak(world, self._earlier_streams), self._kind):
            for streams in (world.open_streams, world.collected_streams):
                for call in streams.keys() - self._earlier_streams:
                    del streams[call]
            return [leak]
        if isinstance(unused := unused_reply(world), self._kind):
            for endpoint in world.endpoints:
                for pushed in endpoint._unused():
                    pushed.optional = True
            return [unused]
        return []
