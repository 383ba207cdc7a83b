"""Putting off the loading of trusted certificates until a TLS context is used.

Each new HTTP client parses a bundle of some 150 certificates, which takes longer than most tests, and a
client that only talks to a fake model never needs them. Every context stays its owner's, and gets all that
it was told to load. One that is used in a way not foreseen here trusts fewer issuers, never more.
"""

import functools
import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._core.patches import Patches
from .._core.world import World

_SMALLEST_BUNDLE = 64 * 2**10
"""In bytes. A smaller file loads quickly, and may be a temporary one."""

_USES = ("wrap_socket", "wrap_bio", "get_ca_certs", "cert_store_stats")

_sound_bundles: set[object] = set()


def _version(cafile: Any) -> object:
    """What tells a bundle from any other, and from itself once it has changed. `None` if it is no bundle."""
    with suppress(OSError, TypeError, ValueError):
        if os.path.isabs(cafile) and (status := os.stat(cafile)).st_size >= _SMALLEST_BUNDLE:
            return cafile, status.st_size, status.st_mtime_ns
    return None


def _lazy(load: Callable[..., None]) -> Callable[..., None]:
    def load_verify_locations(
        context: ssl.SSLContext, cafile: Any = None, capath: Any = None, cadata: Any = None
    ) -> None:
        version = _version(cafile)
        can_wait = context.protocol == ssl.PROTOCOL_TLS_CLIENT and vars(context).keys().isdisjoint(_USES)
        if can_wait and version in _sound_bundles and cadata is None:
            if capath is not None:
                load(context, None, capath)
            _before_first_use(context, lambda: load(context, cafile))
        else:
            load(context, cafile, capath, cadata)  # so a bad file is reported where it is named
            if version is not None:
                _sound_bundles.add(version)

    return load_verify_locations


def _before_first_use(context: ssl.SSLContext, prepare: Callable[[], None]) -> None:
    """This is kept on the context itself, which may outlive the test."""

    def use(name: str, *args: Any, **kwargs: Any) -> Any:
        prepare()
        for other in _USES:
            vars(context).pop(other, None)
        return getattr(context, name)(*args, **kwargs)

    vars(context).update({name: functools.partial(use, name) for name in _USES})


_PATCHES = Patches({"ssl": {"SSLContext.load_verify_locations": _lazy}})


def load_certificates_lazily(world: World) -> None:
    """Until the test ends."""
    if _PATCHES.hold(world):
        world.cleanup.callback(_PATCHES.release, world)
