"""Real provider traffic as replies, from the cassettes that vcrpy and its kin record."""

from ._exchange import Cassette, Exchange
from ._limits import MOST_BYTES, CassetteError
from ._load import load

__all__ = ["MOST_BYTES", "Cassette", "CassetteError", "Exchange", "load"]

CassetteError.__module__ = __name__  # tracebacks print it
