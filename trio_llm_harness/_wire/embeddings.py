"""Vectors that stand in for embeddings."""

import math
from hashlib import shake_128

from .reading import Unreadable

_MOST = 65_536


def embed(text: str, dimensions: int) -> list[float]:
    """A unit vector that depends only on the text. It has no meaning: unlike texts are all far apart."""
    if not 0 < dimensions <= _MOST:
        raise Unreadable(f"an embedding must have from 1 to {_MOST:,} dimensions, not {dimensions}")
    values = [byte - 127.5 for byte in shake_128(text.encode()).digest(dimensions)]
    length = math.hypot(*values)
    return [value / length for value in values]
