"""Gemini's generateContent, on the Gemini API and on Vertex AI."""

from .response import GeminiCodec
from .side import count, embeddings, models

ENDPOINTS = {
    "generate": GeminiCodec.receive,
    "stream": GeminiCodec.receive,
    "count": count,
    "embed": embeddings,
    "models": models,
}
