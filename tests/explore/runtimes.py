"""The few primitives that the known bugs use, on Trio and on asyncio."""

import asyncio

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


class OnAsyncio:
    Lock, Event, Semaphore, Condition = asyncio.Lock, asyncio.Event, asyncio.Semaphore, asyncio.Condition
    Cancelled = asyncio.CancelledError

    async def pause(self, checkpoints=1):
        for _ in range(checkpoints):
            await asyncio.sleep(0)

    async def together(self, *functions):
        await asyncio.gather(*(function() for function in functions))


def in_asyncio(program, *args):
    """A test that runs a program as one asyncio job."""
    return lambda harness: harness.start_asyncio(program, OnAsyncio(), *args).result()
