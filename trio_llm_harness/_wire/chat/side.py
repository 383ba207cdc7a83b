"""OpenAI's endpoints that use up no reply."""

import struct
from base64 import b64encode

from ..._data.http import HttpRequest, HttpResponse
from ..._data.tokens import count_tokens
from ..embeddings import embed
from ..memory import Memory
from ..reading import check, get, loads, need
from ..routes import Route
from ..writing import CREATED, json_response


def embeddings(http: HttpRequest, route: Route, memory: Memory) -> HttpResponse:
    body = check("the body", loads(http.body), dict)
    model = get(body, "model", str) or route.model
    inputs = [body["input"]] if isinstance(body.get("input"), str) else need(body, "input", list)
    if inputs and isinstance(inputs[0], int):
        inputs = [inputs]  # one text, as tokens
    dimensions = get(body, "dimensions", int) or (3072 if model.endswith("large") else 1536)
    data = []
    for index, item in enumerate(inputs):
        vector = embed(str(item), dimensions)
        packed = body.get("encoding_format") == "base64"
        written = b64encode(struct.pack(f"<{dimensions}f", *vector)).decode() if packed else vector
        data.append({"object": "embedding", "index": index, "embedding": written})
    tokens = sum(len(item) if isinstance(item, list) else count_tokens(str(item)) for item in inputs)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return json_response({"object": "list", "model": model, "data": data, "usage": usage})


def models(http: HttpRequest, route: Route, memory: Memory) -> HttpResponse:
    model = {"id": route.model or "fake-model", "object": "model", "created": CREATED, "owned_by": "system"}
    return json_response(model if route.model else {"object": "list", "data": [model]})
