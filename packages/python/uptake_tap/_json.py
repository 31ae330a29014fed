"""Reads JSON of any shape without failing, and writes it as the tap does."""

import hashlib
import json
from typing import Any

Json = Any

LONGEST_TEXT = 256


def get(value: Json, *path: str | int) -> Json:
    """The value at a path of keys and indexes, or `None` if the path leads nowhere."""
    for step in path:
        if isinstance(step, str):
            value = members(value).get(step)
        else:
            value = value[step] if isinstance(value, list) and step < len(value) else None
    return value


def members(value: Json) -> dict[str, Json]:
    """An object's members. Any other value has none."""
    return value if isinstance(value, dict) else {}


def utf8(text: str) -> bytes:
    """Encodes a text. A lone surrogate, which no exporter could send, becomes a question mark."""
    return text.encode(errors="replace")


def cut(text: str, most_bytes: int) -> str:
    """The longest start of a text that fits in this many bytes of UTF-8."""
    return utf8(text[:most_bytes])[:most_bytes].decode(errors="ignore")


def short(*values: Json) -> str | None:
    """The first of these that is a string or a number, as text that a span can hold."""
    for value in values:
        if isinstance(value, str | int | float) and not isinstance(value, bool):
            return cut(str(value), LONGEST_TEXT)
    return None


def compact(value: Json, sort_keys: bool = False) -> str:
    return json.dumps(value, sort_keys=sort_keys, separators=(",", ":"), ensure_ascii=False)


def digest(text: str) -> str:
    """The first 16 bytes of a text's SHA-256, in hexadecimal."""
    return hashlib.sha256(utf8(text)).hexdigest()[:32]
