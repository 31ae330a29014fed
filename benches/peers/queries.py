"""The statements in the .sql files, and how a peer puts a page together from them."""

import re
import time
from pathlib import Path
from string import Template
from typing import Any, Protocol

from workload import CLIENTS, END, SERVER, START, TIERS

Rows = list[dict[str, Any]]

CONSTANTS = {
    "server": f"'{SERVER}'",
    "start": f"'{START:%F %T}'",
    "end": f"'{END:%F %T}'",
    "write_tools": ", ".join(f"'{tool}'" for tool, tier in TIERS.items() if tier != "read_only"),
    "audience": "CASE client_name "
    + " ".join(f"WHEN '{name}' THEN '{audience}'" for name, (_, audience) in CLIENTS.items())
    + " END",
}


class Engine(Protocol):
    def run(self, statement: str, deadline: float) -> Rows:
        """Raises `OverLimit`. The deadline is on the monotonic clock."""


def statements(file: str, **values: str) -> dict[str, str]:
    """Those of a file, by the name in the `-- name:` line above each."""
    text = Template(Path(__file__).with_name(file).read_text()).substitute(CONSTANTS, **values)
    _, *parts = re.split(r"^-- name: (.+)\n", text, flags=re.MULTILINE)
    return {name: sql.strip(" \n;") for name, sql in zip(parts[::2], parts[1::2], strict=True)}


def under(prefix: str, named: dict[str, str]) -> dict[str, str]:
    pairs = ((name.partition("."), sql) for name, sql in named.items())
    return {rest: sql for (first, _, rest), sql in pairs if first == prefix}


def tables_of(page: str) -> dict[str, str]:
    """The overview shows the gate too."""
    named = statements("pages.sql")
    return under(page, named) | (under("readiness", named) if page == "overview" else {})


def answer(
    engine: Engine, temporary: dict[str, str], tables: dict[str, str], seconds: float
) -> dict[str, Rows]:
    """Fills the temporary tables once, and computes each of a page's tables from them."""
    deadline = time.monotonic() + seconds
    try:
        for name, select in temporary.items():
            engine.run(f"CREATE TEMPORARY TABLE {name} AS {select}", deadline)
        return {name: engine.run(select, deadline) for name, select in tables.items()}
    finally:
        for name in temporary:
            engine.run(f"DROP TABLE IF EXISTS {name}", time.monotonic() + seconds)
