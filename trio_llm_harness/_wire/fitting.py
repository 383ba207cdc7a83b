"""Fitting an exchange to its reply."""

from .._data.http import HttpResponse
from .._data.reply import Reply
from .._data.sources import Recorded, Silent, Turn
from ..errors import LLMError
from .exchange import Exchange


def fit(exchange: Exchange, serial: int, reply: Reply) -> Exchange:
    """Begin the answer. Returns what to write it with."""
    exchange.begin(serial, reply)
    source = reply.source
    if not (reply.quirks or type(source) is Recorded or (type(source) is Turn and source.interleaved)):
        return exchange
    from .quirks import dress  # Most test runs never need it.

    return dress(exchange, serial, reply)


def refusal(exchange: Exchange, reply: Reply | None, error: LLMError) -> HttpResponse:
    """The response for a failure before any output. A recorded one has its own bytes on its own wire."""
    tape = reply.source.tape if reply and isinstance(reply.source, Silent) else None
    if tape and tape.error is error and tape.format == exchange.format:
        return tape.response
    return exchange.refuse(error)
