"""Keeps API keys out of text that people read, such as an exception that quotes a URL or a header."""

import re
from urllib.parse import unquote, urlsplit

from .http import HttpRequest

_NAME = re.compile(
    r"(?<!idempotency-)key|auth|token|secret|passw|credential|cookie|signature|^sig$|^code$", re.I
)
_IN_QUERY = re.compile(r"([?&](?:[\w-]{0,30}(?:key|token|secret)|sig|signature)=)[^\s&\"']+", re.I)
_SHORTEST = 8  # anything shorter is a placeholder, such as "test", and may well be a word of the text
_PIECE = 12  # messages get shortened, so a piece of a key is hidden too
_WORD = re.compile(rf"[^\s\"',;]{{{_SHORTEST},}}")


class Secrets:
    """The keys that some requests carried."""

    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._pieces: dict[int, set[str]] = {}

    def learn(self, http: HttpRequest) -> None:
        url = urlsplit(http.url)
        query = [pair.partition("=")[::2] for pair in url.query.split("&")]
        values = [value for name, value in (*http.headers.items(), *query) if _NAME.search(name)]
        for value in (*values, url.password or ""):
            for key in {*_WORD.findall(value), *_WORD.findall(unquote(value))} - self._keys:
                self._keys.add(key)
                size = min(len(key), _PIECE)
                pieces = self._pieces.setdefault(size, set())
                pieces.update(key[i : i + size] for i in range(len(key) - size + 1))

    def hide(self, text: str) -> str:
        text = _IN_QUERY.sub(r"\1[hidden]", text)
        return _WORD.sub(self._hide_in_word, text) if self._keys else text

    def _hide_in_word(self, match: re.Match[str]) -> str:
        word = match[0]
        found = sorted(
            (i, i + size)
            for size, pieces in self._pieces.items()
            for i in range(len(word) - size + 1)
            if word[i : i + size] in pieces
        )
        shown, done = "", 0
        for start, end in found:
            if start > done or not shown:
                shown += word[done:start] + "[hidden]"
            done = max(done, end)
        return shown + word[done:]
