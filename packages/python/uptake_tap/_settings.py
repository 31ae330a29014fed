"""The options of `instrument`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from ._json import Json, compact, cut, digest, get, utf8
from ._mask import TYPES

LONGEST_KEPT_VALUE = 200


@dataclass(frozen=True)
class KeptArgument:
    """One argument of one tool, whose value goes into the span for the write audit."""

    tool: str
    path: str

    @staticmethod
    def parse(text: str) -> "KeptArgument":
        """Reads `void_invoice:invoice_id` or `refund:order.id`."""
        tool, _, path = (part.strip() for part in text.rpartition(":"))
        if not tool or not path or "*" in text or "," in text:
            raise ValueError(
                f"`{text}` does not name one argument of one tool; "
                "write it as in void_invoice:invoice_id"
            )
        return KeptArgument(tool, path)

    def value_in(self, arguments: Json) -> str | None:
        """The value as text. An object is never kept, since it has arguments that nobody named."""
        value = get(arguments, *self.path.split("."))
        items = value if isinstance(value, list) else [value]
        text = ", ".join(
            item if isinstance(item, str) else compact(item)
            for item in items
            if isinstance(item, str | int | float) and item not in TYPES
        )
        is_long = len(utf8(text)) > LONGEST_KEPT_VALUE
        return cut(text, LONGEST_KEPT_VALUE) + ("…" if is_long else "") or None


@dataclass(frozen=True)
class Settings:
    user: str | None
    tenant: str | None
    user_claim: str | None
    tenant_claim: str | None
    user_header: str | None
    tenant_header: str | None
    dry_run_arguments: Sequence[str]
    keep_arguments: Sequence[KeptArgument]
    hash_key: str = field(default_factory=lambda: os.environ.get("UPTAKE_HASH_KEY", ""))

    def hash(self, text: str) -> str:
        """A hash with a secret prefix, so that a reader of the spans cannot check a guess."""
        return digest(self.hash_key + text)

    def is_dry_run_name(self, name: str) -> bool:
        letters = name.replace("_", "").replace("-", "").lower()
        return letters == "dryrun" or name in self.dry_run_arguments
