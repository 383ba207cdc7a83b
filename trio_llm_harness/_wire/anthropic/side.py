"""Anthropic's endpoints that use up no reply."""

from ..._data.http import HttpRequest, HttpResponse
from ..memory import Memory
from ..reading import read_body
from ..routes import Route
from ..writing import json_response
from .request import read_request
from .tables import timestamp


def count(http: HttpRequest, route: Route, memory: Memory) -> HttpResponse:
    return json_response({"input_tokens": read_request(read_body(http.body), route, memory).tokens})


def models(http: HttpRequest, route: Route, memory: Memory) -> HttpResponse:
    id = route.model or "fake-model"
    model = {"id": id, "type": "model", "display_name": id, "created_at": timestamp(), "lifecycle": "active"}
    page = {"data": [model], "has_more": False, "first_id": id, "last_id": id}
    return json_response(model if route.model else page)
