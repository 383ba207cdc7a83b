"""The wire layer: each provider's HTTP bytes, to and from the data layer. No Trio, no I/O.

Each format is a package of the same shape: `request` reads a body, `rules` finds what the provider
would refuse in it, `tables` holds its words for endings, usage and errors, `response` writes,
and `decode` reads a recorded response.
"""

from .exchange import Exchange, WireError
from .provider import Provider
from .routes import is_model_request

__all__ = ["Exchange", "Provider", "WireError", "is_model_request"]
