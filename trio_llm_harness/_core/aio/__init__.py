"""asyncio code under the harness: one loop, inside one Trio task, on the virtual clock."""

from .host import Host, host_of
from .job import start_job

__all__ = ["Host", "host_of", "start_job"]
