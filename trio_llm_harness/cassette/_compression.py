"""Undoing compression, within a budget."""

import gzip
import zlib
from io import BytesIO

from .._data.extras import need
from ._limits import Budget, CassetteError

_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")


def decompress(data: bytes, budget: Budget, declared: str = "") -> bytes:
    """Recorders often keep a `content-encoding` that no longer holds, so the bytes have the first word."""
    most = budget.left + 1
    try:
        if data.startswith(b"\x1f\x8b"):
            plain, whole = gzip.GzipFile(fileobj=BytesIO(data)).read(most), True
        elif data.startswith(b"\x28\xb5\x2f\xfd"):
            plain, whole = _unzstd(data, most)
        elif data.startswith(_ZLIB) or (declared == "deflate" and not _is_text(data)):
            inflater = zlib.decompressobj(zlib.MAX_WBITS if data.startswith(_ZLIB) else -zlib.MAX_WBITS)
            plain, whole = inflater.decompress(data, most), inflater.eof
        elif declared == "br" and not _is_text(data):
            unpacker = need("brotli", "cassette").Decompressor()
            plain, whole = unpacker.process(data, output_buffer_limit=most), unpacker.is_finished()
        else:
            return data
        if not whole and len(plain) < most:
            raise EOFError("it ends early")
    except ImportError:
        raise
    except Exception as error:  # each library has its own
        raise CassetteError(f"its compressed data is damaged: {error}") from None
    budget.spend(max(0, len(plain) - len(data)) if len(plain) < most else most)
    return plain


def _unzstd(data: bytes, most: int) -> tuple[bytes, bool]:
    unpacker = need("zstandard", "cassette").ZstdDecompressor()
    plain = unpacker.stream_reader(data, read_across_frames=True).read(most)
    if len(plain) >= most:
        return plain, False
    # Only this interface tells a whole frame from a cut one, and it has no bound of its own.
    frames = unpacker.decompressobj()
    frames.decompress(data)
    return plain, frames.eof


def _is_text(data: bytes) -> bool:
    try:
        return "".join(data.decode()[:20].lstrip("\ufeff").split()).isprintable()
    except UnicodeDecodeError:
        return False
