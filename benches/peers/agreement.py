"""Whether all sides gave the same answers. Counts must be equal, and percentiles within 1%."""

import math
from collections.abc import Iterator
from typing import Any

from queries import Rows, statements
from results import Results
from workload import CLIENTS, PAGES, filters_of

# By table, row and column.
Figures = dict[tuple[str, str, str], float]

PERCENTILES = ["p50_ms", "p95_ms", "p99_ms"]
# How far apart two figures may be, relative to the larger. The rest differ by rounding at most.
TOLERANCES = dict.fromkeys(PERCENTILES, 0.01) | {"downstream_share": 1e-4}
PRODUCTS = {name: product for name, (product, _) in CLIENTS.items()}
# Uptake's tables, each with the peers' table that has its figures and the keys of its rows.
SHOWN = {
    "tools": ("tools", "tool"),
    "attempts": ("tools", "tool"),
    "clients": ("clients", "client"),
    "funnel": ("funnel", "client"),
    "apps": ("apps", "client"),
    "tokens": ("tools", "tool"),
    "errors": ("failures", "error_type"),
    "audiences": ("mixes", "audience"),
    "versions": ("mixes", "client client_version"),
    "protocols": ("mixes", "protocol_version"),
    "transports": ("mixes", "transport"),
    "calls_over_time": ("days", "day"),
    "users_over_time": ("days", "day"),
    "error_rate_over_time": ("days", "day"),
}
# What tells a peer's rows apart, where they have it.
LABELS = "label sublabel error_type audience client_name client_version protocol_version transport"
# So that a renamed column cannot pass by not being compared.
REQUIRED = {
    "overview": {
        "totals": {"calls", "users", "error_rate", "p95_ms"},
        "failures": {"errors", "users"},
        "days": {"calls", "errors"},
    },
    "tools": {"tools": {"calls", "errors", "users", "result_tokens", *PERCENTILES}},
    "clients": {
        "mixes": {"calls", "users"},
        "clients": {"calls", "users", "error_rate", "p95_ms", "called"},
    },
    "readiness": {"tool_days": {"calls", "errors", "users"}, "caller_days": {"calls", "users"}},
}


def numbers(table: str, label: str, row: dict[str, Any]) -> Figures:
    return {(table, label, key): it for key, it in row.items() if isinstance(it, int | float)}


def of_peer(answer: dict[str, Rows]) -> Figures:
    figures: Figures = {}
    for table, rows in answer.items():
        for row in rows:
            # Uptake names an error that has no type by its code.
            keys = row | {"error_type": row.get("error_type") or row.get("error_code")}
            names = [str(keys[it]) for it in LABELS.split() if keys.get(it)]
            label = " ".join(PRODUCTS.get(name, name) for name in names)
            latency = dict(zip(PERCENTILES, row.get("latency") or [], strict=False))
            figures |= numbers(table, label, row | latency)
    return figures


def of_page(page: dict[str, Any]) -> Figures:
    figures = numbers("totals", "", page["figures"])
    for name in SHOWN.keys() & page["tables"].keys():
        table, keys = SHOWN[name]
        for row in page["tables"][name]["rows"]:
            figures |= numbers(table, " ".join(row[key] for key in keys.split()), row)
            if name == "funnel":
                figures |= numbers("clients", row["client"], {"called": row["called"]})
    return figures


def of_gate(daily: dict[str, Rows]) -> Figures:
    figures: Figures = {}
    for row in daily["day"]:
        figures |= numbers("caller_days", row["day"], row)
    for row in daily["day,tool"]:
        figures |= numbers("tool_days", f"{row['day']} {row['tool']}", row)
    return figures


def without_unshown(figures: Figures, page: dict[str, Any]) -> Figures:
    """The table of attempts has fewer columns than that of the tools."""
    attempts = {row["tool"] for row in page["tables"].get("attempts", {}).get("rows", [])}
    return {
        (table, label, column): it
        for (table, label, column), it in figures.items()
        if table != "tools" or label not in attempts or column in ("calls", "users")
    }


def compare(page: str, ours: Figures, theirs: Figures) -> Iterator[str]:
    """On the columns that both have. A figure that one side lacks counts as zero."""
    columns = {(t, c) for t, _, c in ours} & {(t, c) for t, _, c in theirs}
    for table, required in REQUIRED[page].items():
        yield from (f"no {table}.{it} to compare" for it in required if (table, it) not in columns)
    for key in sorted(ours.keys() | theirs.keys()):
        table, label, column = key
        if (table, column) in columns:
            our, their = ours.get(key, 0), theirs.get(key, 0)
            share, rounding = TOLERANCES.get(column, 1e-12), 0.5 * (column == "result_tokens")
            if not math.isclose(our, their, rel_tol=share, abs_tol=rounding):
                yield f"{column} of {table} {label}: {our} against {their}"


def same_rows(ours: Rows, theirs: Rows) -> bool:
    flat = [[it for row in rows for it in row.values()] for rows in (ours, theirs)]
    return len(flat[0]) == len(flat[1]) > 0 and all(
        math.isclose(our, their) if isinstance(our, float) else our == their
        for our, their in zip(*flat, strict=True)
    )


def peers_pages(results: Results) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    for engine, timings in results.get("peer-queries", {}).items():
        for page in PAGES:
            yield f"{engine} on raw spans", page, "unfiltered", timings[page]
    for page in PAGES if "files" in results else []:
        for label in filters_of(page):
            yield "DuckDB on Uptake's files", page, label, results["files"][f"{page}, {label}"]


def counts(results: Results) -> Iterator[tuple[str, float]]:
    """All that should equal the number of calls that were sent."""
    if "peer-load" in results:
        yield "the peers' sender", results["peer-load"]["sent"]["calls"]
    if "load" in results:
        yield "Uptake's sender", results["load"]["sent"]["calls"]
        yield "Uptake's SQL", results["load"]["calls"]
    if "rebuild" in results:
        yield "rebuild", results["rebuild"]["calls"]
    if "queries" in results:
        timings = results["queries"]["timings"]
        yield "Uptake's metrics", timings["metrics"]["answer"]["totals"]["calls"]
        yield "Uptake's counts", timings["counts"]["answer"]["totals"]["calls"]
        yield "Uptake's overview", timings["overview, unfiltered"]["answer"]["figures"]["calls"]
    for engine, page, label, timing in peers_pages(results):
        if label == "unfiltered" and "answer" in timing:
            table = [*REQUIRED[page]][-1]
            yield f"{engine}, {page}", sum(row["calls"] for row in timing["answer"][table])


def disagreements(results: Results) -> Iterator[str]:
    if len(set(dict(counts(results)).values())) > 1:
        yield f"the calls differ: {dict(counts(results))}"
    if "queries" not in results:
        return
    ours = {name: timing["answer"] for name, timing in results["queries"]["timings"].items()}
    quick, full = (ours[name]["rows"] for name in ("counts", "metrics"))
    columns = ["tool", "calls", "errors", "error_rate", *PERCENTILES]
    if not same_rows(
        *([{it: row[it] for it in columns} for row in rows] for rows in (quick, full))
    ):
        yield "leaving out the distinct counts changes other figures"
    if not ours["readiness, unfiltered"]["gate"]:
        yield f"the gate was not judged: {ours['readiness, unfiltered']['notes']}"
        return
    gate = of_gate(results["queries"]["daily"])
    checks = {check["id"]: check for check in ours["readiness, unfiltered"]["gate"]["checks"]}
    judged = [checks["error_rate"][it] for it in ("numerator", "denominator")]
    for engine, page, label, timing in peers_pages(results):
        if "answer" in timing:
            shown = ours[f"{page}, {label}"]
            sides = of_page(shown) | gate, of_peer(timing["answer"])
            for fault in compare(page, *(without_unshown(side, shown) for side in sides)):
                yield f"{engine}, {page}, {label}: {fault}"
            days = timing["answer"].get("tool_days")
            if days and judged != [sum(row[it] for row in days) for it in ("errors", "calls")]:
                yield f"{engine}, {page}, {label}: the gate judged other errors and calls: {judged}"
    theirs = {name: it["answer"] for name, it in results.get("files", {}).items() if "answer" in it}
    for name in statements("ad_hoc.sql").keys() & theirs.keys():
        if not same_rows(ours[name]["rows"], theirs[name]):
            yield f"{name}: {ours[name]['rows']} against DuckDB's {theirs[name]}"
    scanned = results.get("peer-queries", {}).get("DuckDB", {}).get("trace", {}).get("answer")
    for spans in filter(None, [theirs.get("trace"), scanned]):
        if ours["trace"] != spans or not all(spans):
            yield f"the traces' spans: {ours['trace']} against DuckDB's {spans}"


def unchecked(results: Results) -> list[str]:
    """The steps and answers without which agreement shows less than it seems to."""
    steps = [step for step in ("queries", "files", "peer-queries") if step not in results]
    answered: dict[str, bool] = {}
    for _, page, label, timing in peers_pages(results):
        name = f"a peer's {page}, {label}"
        answered[name] = answered.get(name, False) or "answer" in timing
    for name in [*statements("ad_hoc.sql"), "trace"] if "files" in results else []:
        answered[f"DuckDB's {name}"] = "answer" in results["files"][name]
    return steps + [name for name, is_answered in answered.items() if not is_answered]


def day_disagreements(day: dict[str, Any]) -> Iterator[str]:
    sent = day["sent"]["calls"] + day["late"]["calls"]
    if day["calls"] != sent:
        yield f"the full day has {day['calls']} calls, and {sent} were sent"
