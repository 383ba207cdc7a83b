"""Thought signatures. They are bytes, so on the wire they are base64, in either alphabet."""

from base64 import b64encode

from ..reading import from_base64

# What a history that was not made by Gemini may send in place of a signature.
_PLACEHOLDERS = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
_PLACEHOLDER_BYTES = {form for text in _PLACEHOLDERS for form in (text.encode(), from_base64(text))}
_WRAPPED = b"text:"


def write_signature(signature: str) -> str:
    """A scripted signature as base64. One that is not base64 is wrapped, so that it can be read back."""
    data = from_base64(signature)
    if data is not None and b64encode(data).decode() == signature:
        return signature
    return b64encode(_WRAPPED + signature.encode()).decode()


def read_signature(written: str) -> str:
    """The signature as it was scripted, whichever alphabet it came back in."""
    if (data := from_base64(written)) is None:
        return written
    if data.startswith(_WRAPPED):
        return data.removeprefix(_WRAPPED).decode(errors="replace")
    return b64encode(data).decode()


def is_placeholder(signature: str) -> bool:
    return from_base64(signature) in _PLACEHOLDER_BYTES
