"""Gemini's endpoints that use up no reply."""

from ..._data.http import HttpRequest, HttpResponse
from ..embeddings import embed
from ..memory import Memory
from ..reading import Json, check, get, loads, read_body
from ..routes import Route
from ..writing import json_response
from .request import read_request
from .spelling import camel, child, children

_DIMENSIONS = 3072


def count(http: HttpRequest, route: Route, memory: Memory) -> HttpResponse:
    body = camel(read_body(http.body))
    if "generateContentRequest" in body:
        body = read_body(body["generateContentRequest"])
    return json_response({"totalTokens": read_request(body, route, memory).tokens})


def embeddings(http: HttpRequest, route: Route, memory: Memory) -> HttpResponse:
    body = camel(check("the body", loads(http.body), dict))
    if "instances" in body:  # Vertex AI
        size = get(child(body, "parameters"), "outputDimensionality", int) or _DIMENSIONS
        vectors = [embed(get(item, "content", str), size) for item in children(body, "instances")]
        return json_response({"predictions": [{"embeddings": {"values": vector}} for vector in vectors]})
    if "requests" in body:
        return json_response({"embeddings": list(map(_embedding, children(body, "requests")))})
    return json_response({"embedding": _embedding(body)})


def _embedding(request: Json) -> Json:
    text = "".join([str(part.get("text", part)) for part in children(child(request, "content"), "parts")])
    return {"values": embed(text, get(request, "outputDimensionality", int) or _DIMENSIONS)}


def models(http: HttpRequest, route: Route, memory: Memory) -> HttpResponse:
    name = route.model or "fake-model"
    model = {"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": ["generateContent"]}
    return json_response(model if route.model else {"models": [model]})
