"""Masks user data in error messages and arguments, before they leave the process."""

import json
import re
from itertools import islice

from ._json import Json, cut, get

LONGEST_MESSAGE = 240
SHAPE_DEPTH = 4
SHAPE_KEYS = 32
TYPES = ("<boolean>", "<number>", "<string>", "<array>", "<object>")

# The lookahead after `::` changes no match. Without it a run of colons takes cubic time.
VALUES = re.compile(
    r"""
      "(?:[^"\\]|\\.)*(?:"|$) | \B'.*?(?:'\B|$) | `[^`]*(?:`|$) | [“‘«][^”’»]*.? | \{.*
    | (?i:bearer|basic|password|secret|token|key)\s*[:=]\s*\S+ | (?i:bearer)\s+\S+
    | =\s*\S+
    | [^\s(\[]*(?:[0-9@/\\]|::(?![:.]*?::))[^\s,;)\]]*[^\s,;:.)\]] | \S*[0-9]
    | [A-Za-z+-]{25,}
    """,
    re.VERBOSE,
)
FIELD_NAME = re.compile("[A-Za-z_]{1,40}[0-9]?")
ERROR_CODE = re.compile("[A-Za-z0-9_.-]{0,48}")


def text(message: Json) -> str:
    """The first line, with quoted values, numbers, addresses and tokens masked."""
    if not isinstance(message, str):
        return ""
    line = message.lstrip().partition("\n")[0].rstrip()
    return VALUES.sub("…", cut(line, 4 * LONGEST_MESSAGE))[:LONGEST_MESSAGE]


def shape(value: Json, depth: int = SHAPE_DEPTH) -> Json:
    """A value's keys, with a type name in place of each value. A key may be user data too."""
    if value is None:
        return None
    if isinstance(value, bool):
        return "<boolean>"
    if isinstance(value, str):
        return value if value in TYPES else "<string>"
    if isinstance(value, list):
        return [shape(item, depth - 1) for item in value[:1]] if depth else "<array>"
    if not isinstance(value, dict):
        return "<number>"
    if not depth:
        return "<object>"
    return {
        key if FIELD_NAME.fullmatch(key) else "…": shape(member, depth - 1)
        for key, member in islice(value.items(), SHAPE_KEYS)
    }


def error_code(result: Json) -> str | None:
    """The tool's own code in a failed result: from the structured part, or from JSON text."""
    try:
        in_text = json.loads(get(result, "content", 0, "text"))
    except (TypeError, ValueError, RecursionError):
        in_text = None
    for body in (get(result, "structuredContent"), in_text):
        for code in (get(body, "error", "code"), get(body, "code"), get(body, "error_code")):
            if type(code) in (str, int) and ERROR_CODE.fullmatch(str(code)):
                return str(code)
    return None
