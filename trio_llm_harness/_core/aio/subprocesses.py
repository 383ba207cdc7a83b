"""The subprocesses of asyncio code, from their start until the test ends.

trio-asyncio waits for a child without its `Popen`. The status is then lost if `terminate` happens to see
the end first, and a child that outlives the run raises in a later test.
"""

import asyncio
import threading
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from .asyncio_internals import await_exit, report_exit, subprocess_transport

__tracebackhide__ = True


class Subprocesses:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._transports: WeakSet[asyncio.SubprocessTransport] = WeakSet()

    async def start(self, *args: Any, **options: Any) -> asyncio.SubprocessTransport:
        connected = self._loop.create_future()
        transport = subprocess_transport(self._loop, *args, waiter=connected, **options)
        self._transports.add(transport)
        process = transport.get_extra_info("subprocess")

        def wait() -> None:
            status = process.wait()
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(report_exit, transport, status)

        threading.Thread(target=wait, name=f"waits for process {process.pid}", daemon=True).start()
        try:
            await connected
        except (Exception, asyncio.CancelledError):
            transport.close()
            await await_exit(transport)
            raise
        return transport

    def kill(self) -> bool:
        """Kill those that still run, and close the pipes of all. Return whether there are any."""
        for transport in (transports := list(self._transports)):
            transport.close()
        return bool(transports)

    def have_ended(self) -> bool:
        return all(transport.get_returncode() is not None for transport in self._transports)
