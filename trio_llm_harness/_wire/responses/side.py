"""The Responses endpoints that use up no reply."""

from ..._data.http import HttpRequest, HttpResponse
from ..._data.tokens import MESSAGE_TOKENS
from ..memory import Memory
from ..reading import read_body
from ..routes import Route
from ..usage import plain_counts, write_usage
from ..writing import CREATED, json_response
from .request import read_request
from .tables import USAGE


def count(http: HttpRequest, route: Route, memory: Memory) -> HttpResponse:
    prompt = read_request(read_body(http.body), route, memory)
    return json_response({"object": "response.input_tokens", "input_tokens": prompt.tokens})


def compact(http: HttpRequest, route: Route, memory: Memory) -> HttpResponse:
    prompt = read_request(read_body(http.body), route, memory)
    issued = memory.issued["compactions"]
    id = issued[len(issued)] = f"cmp_{len(issued) + 1}"
    return json_response(
        {
            "id": f"resp_{id}",
            "object": "response.compaction",
            "created_at": CREATED,
            "output": [{"type": "compaction", "id": id, "encrypted_content": f"summary_{id}"}],
            "usage": write_usage(plain_counts(prompt.tokens, MESSAGE_TOKENS), USAGE, absent=0),
        }
    )
