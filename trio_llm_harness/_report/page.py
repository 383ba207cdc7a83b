"""Writes pictures into one self-contained page."""

import base64
import hashlib
import html
import os
import tempfile
from collections import Counter
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from string import Template
from typing import get_args

import msgspec

from .._data.values import plural
from .data import Picture, Status
from .details import printable
from .drawing import MOST_LINE

MOST_TESTS = 10_000
MOST_BYTES = 10_000_000
"""Of whole pictures. Tests past it are listed with the two ends of their message."""

_NO_ROOM = f"The timeline is left out: the page has reached {MOST_BYTES // 10**6} MB."


def check_path(path: str | os.PathLike[str]) -> Path:
    """Make sure, before a long run, that a page can be written there. Raises `ValueError` if not."""
    target = Path(os.path.abspath(os.path.expanduser(path)))
    # Without this, an option given no value would take the next argument, and overwrite a test file.
    if target.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"the report's file name must end in .html, and {os.fspath(path)!r} does not")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("ab") if target.exists() else tempfile.TemporaryFile(dir=target.parent):
            return target
    except OSError as error:
        raise ValueError(f"cannot write the report to {os.fspath(path)!r}: {error}") from None


def write_page(
    path: str | os.PathLike[str], pictures: Iterable[Picture], title: str = "Test timelines"
) -> None:
    """Write the page. Failures come first; otherwise the pictures keep their order."""
    ordered = sorted(pictures, key=lambda picture: get_args(Status).index(picture.status))
    tests, size, undrawn = [], 0, 0
    for picture in ordered[:MOST_TESTS]:
        if size >= MOST_BYTES:
            undrawn += bool(picture.steps)
            why = _NO_ROOM if picture.steps else picture.left_out
            picture = Picture(
                picture.name, picture.status, printable(picture.message, MOST_LINE), left_out=why
            )
        # With no "<" in it, nothing in the data can end its element or open a comment.
        tests.append(msgspec.Raw(msgspec.json.encode(picture).replace(b"<", rb"\u003c")))
        size += len(tests[-1])

    left_out = []
    if undrawn:
        left_out.append(f"To keep the page small, it lists {plural(undrawn, 'test')} without a timeline.")
    if len(ordered) > MOST_TESTS:
        left_out.append(f"It counts all {len(ordered):,} tests, but lists only the first {MOST_TESTS:,}.")
    data = {"counts": Counter(p.status for p in ordered), "left_out": " ".join(left_out), "tests": tests}
    script = _asset("page.js")
    page = Template(_asset("page.html")).substitute(
        title=html.escape(printable(title, MOST_LINE)),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=msgspec.json.encode(data).decode(),
    )
    check_path(path).write_bytes(page.encode())


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
