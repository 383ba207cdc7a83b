"""The few primitives that the known bugs use, so that the benchmark can run them on asyncio too."""

import trio


class OnTrio:
    Lock, Event, Semaphore, Condition = trio.Lock, trio.Event, trio.Semaphore, trio.Condition
    Cancelled = trio.Cancelled

    def __init__(self, harness):
        self.harness = harness

    async def pause(self, checkpoints=1):
        for _ in range(checkpoints):
            await trio.lowlevel.checkpoint()

    async def together(self, *functions):
        async with trio.open_nursery() as nursery:
            for function in functions:
                nursery.start_soon(function)

    async def shielded(self, function):
        with trio.CancelScope(shield=True):
            await function()

    async def interrupted(self, function):
        """Cancel it at some checkpoint, or at none."""
        await self.harness.start(function).interrupt_anywhere()
