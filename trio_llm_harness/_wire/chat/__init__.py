"""OpenAI Chat Completions, and OpenAI's embeddings and model list."""

from .response import ChatCodec
from .side import embeddings, models

ENDPOINTS = {"generate": ChatCodec.receive, "embed": embeddings, "models": models}
