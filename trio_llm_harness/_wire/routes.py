"""Which endpoint a URL names. Hosts put their own prefixes on a path, so its end decides."""

import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import parse_qs, unquote, urlsplit

from .._data.common import Value


class Route(Value, frozen=True):
    format: str
    """The package that serves it. It is empty where several providers share the path."""
    action: str
    model: str
    """The model, if the path names it."""
    sse: bool
    """Whether the query has `alt=sse`."""
    evident: bool
    """Whether the path alone shows that this is a model's API."""
    own_host: bool
    """Whether it goes to the maker of the format, and not to a compatible host."""


FORMATS = {
    "chat": "openai-chat",
    "responses": "openai-responses",
    "anthropic": "anthropic",
    "gemini": "gemini",
}
"""The public name of each package's format."""

OPENAI_HOST, ANTHROPIC_HOST, GEMINI_HOST = "openai.invalid", "anthropic.invalid", "gemini.invalid"
"""Where `sdk`'s clients send when they are given no base URL."""

_OWN_HOSTS = {
    **dict.fromkeys(("chat", "responses"), ("api.openai.com", OPENAI_HOST)),
    "anthropic": ("api.anthropic.com", ANTHROPIC_HOST),
    "gemini": ("generativelanguage.googleapis.com", GEMINI_HOST),
}

_ENDPOINTS = [
    (method, re.compile(pattern + "/?$"), format, action, distinctive)
    for method, pattern, format, action, distinctive in [
        ("POST", "/chat/completions", "chat", "generate", True),
        ("POST", "/responses", "responses", "generate", False),
        ("POST", "/responses/compact", "responses", "compact", True),
        ("POST", "/responses/input_tokens", "responses", "count", True),
        ("POST", "/embeddings", "chat", "embed", False),
        ("POST", "/messages", "anthropic", "generate", False),
        ("POST", "/messages/count_tokens", "anthropic", "count", True),
        ("POST", "/anthropic/models/count-tokens:rawPredict", "anthropic", "count", True),
        ("POST", "/anthropic/models/[^/]+:(?:streamR|r)awPredict", "anthropic", "generate", True),
        ("POST", ":generateContent", "gemini", "generate", True),
        ("POST", ":streamGenerateContent", "gemini", "stream", True),
        ("POST", ":countTokens", "gemini", "count", True),
        ("POST", ":(?:embedContent|batchEmbedContents)", "gemini", "embed", True),
        ("POST", "embedding[^/]*:predict", "gemini", "embed", True),
        ("GET", "/models(?:/[^/]+)?", "", "models", False),
    ]
]
_MODEL = re.compile(r".*/(?:models|tunedModels|endpoints|deployments)/([^/]+?)(?::[a-z]\w+$|/|$)")
_LISTED_MODEL = re.compile(r".*/models/([^/]+)/?$")
_VERSIONED = re.compile(r"/(?:v1(?:alpha|beta)?1?|openai|deployments/[^/]+)$")
_PROVIDER_HOST = re.compile(
    r"(?:.+\.)?api\.openai\.com|api\.anthropic\.com|generativelanguage\.googleapis\.com"
    r"|(?:.+-)?aiplatform(?:\..+)?\.googleapis\.com|.+\.(?:openai|services\.ai)\.azure\.com"
    r"|bedrock-runtime\..+\.amazonaws\.com|openrouter\.ai|router\.huggingface\.co"
    r"|api\.(?:deepseek\.com|groq\.com|mistral\.ai|x\.ai|together\.xyz|fireworks\.ai|cerebras\.ai)"
)
_SDK_AGENT = re.compile(r"(?:^| )(?:(?:Async)?(?:Azure)?OpenAI|(?:Async)?Anthropic\w*|google-genai-sdk)/")
_UNSERVED = re.compile(
    r"/(?:completions|images/(?:generations|edits|variations)|audio/(?:speech|transcriptions|translations)"
    r"|moderations|rerank)/?$"
)
_MODEL_FIELD = re.compile(rb'"(?:model|messages|input|prompt|previous_response_id)"\s*:')


@lru_cache(maxsize=256)
def find_route(method: str, url: str) -> Route | None:
    parts = urlsplit(url)
    path = parts.path.replace("%3A", ":")  # An escaped slash is part of a model's name.
    for wanted, pattern, format, action, distinctive in _ENDPOINTS:
        if method.upper() == wanted and (found := pattern.search(path)):
            model = (_LISTED_MODEL if action == "models" else _MODEL).match(path)
            evident = distinctive or _VERSIONED.search(path[: found.start()]) is not None
            sse = parse_qs(parts.query).get("alt") == ["sse"]
            own_host = parts.hostname in _OWN_HOSTS.get(format, ())
            return Route(format, action, unquote(model[1]) if model else "", sse, evident, own_host)
    return None


def is_model_request(
    method: str, url: str, headers: Mapping[str, str] | None = None, body: bytes | None = None
) -> bool:
    """Whether a request is for a model: anything to a provider or from its SDK, or a known endpoint anywhere.

    A path that any service might have, such as `/messages`, counts only right after an API version, and
    not if its `body` is at hand and has no field of a model's. The names of `headers` are in lower case.
    """
    parts, headers = urlsplit(url), headers or {}
    if _PROVIDER_HOST.fullmatch((parts.hostname or "").rstrip(".")):
        return True
    if "anthropic-version" in headers or _SDK_AGENT.search(headers.get("user-agent", "")):
        return True
    # Frameworks replace the SDK's user agent. This header stays, but other services' SDKs send it too.
    generated = "x-stainless-lang" in headers
    if (route := find_route(method, url)) is None:
        found = _UNSERVED.search(parts.path) if method.upper() == "POST" else None
        return found is not None and (generated or _VERSIONED.search(parts.path[: found.start()]) is not None)
    generic = parts.path.rstrip("/").endswith(("/messages", "/responses"))
    if generic and body and "content-encoding" not in headers and not _MODEL_FIELD.search(body):
        return False
    return route.evident or (generated and route.action != "models")
