"""The results beside their targets, as Markdown. What was not measured has no row."""

from collections.abc import Iterator
from typing import Any

from queries import statements
from results import Results
from timing import LIMIT_SECONDS, Timing
from workload import PAGES, filters_of

Row = tuple[str, str, str, str, str, str]

HEADINGS = ("measure", "Uptake", "peer", "ratio", "target", "result")
MOST_MIB = 1024
MOST_LAG_SECONDS = 2


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def shown(timing: Timing) -> str:
    if "failure" in timing:
        return timing["failure"]
    seconds = timing["seconds"]
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def race(measure: str, ours: Timing, peers: dict[str, Timing], times_faster: float) -> Row:
    """Against the fastest peer. If none finished, the time limit gives a bound."""
    peer = "; ".join(f"{name} {shown(timing)}" for name, timing in peers.items())
    finished = [timing["seconds"] for timing in peers.values() if "seconds" in timing]
    if times_faster >= 1:
        target = f"{times_faster:g} × faster" if times_faster > 1 else "no slower"
    else:
        target = f"at most {1 / times_faster:g} × slower"
    if not finished and any("GiB" in timing["failure"] for timing in peers.values()):
        return measure, shown(ours), peer, "", target, "no peer finished"
    ratio = min(finished, default=LIMIT_SECONDS) / ours["seconds"]
    words = f"{ratio:.2f} × faster" if ratio >= 1 else f"{1 / ratio:.2f} × slower"
    bound = "" if finished else "at least "
    return measure, shown(ours), peer, bound + words, target, verdict(ratio >= times_faster)


def memory(measure: str, result: dict[str, Any]) -> Row:
    mib = result["peak_mib"]
    return (
        f"peak memory, {measure}",
        f"{mib:.0f} MiB",
        "",
        "",
        "under 1 GiB",
        verdict(mib < MOST_MIB),
    )


def loading(ours: dict[str, Any] | None, peer: dict[str, Any] | None) -> Iterator[Row]:
    """Both sides are divided by the distinct spans that were sent."""
    rate, size = ["", ""], ["", ""]
    if ours:
        spans = ours["sent"]["spans"]
        tables = ", ".join(f"{name} {it / spans:.1f}" for name, it in sorted(ours["bytes"].items()))
        rate[0] = f"{spans / ours['cpu_seconds']:,.0f}"
        size[0] = f"{sum(ours['bytes'].values()) / spans:.1f} ({tables})"
    if peer:
        spans, cpu = peer["sent"]["spans"], sum(peer["cpu_seconds"].values())
        shares = ", ".join(f"{name} {it / cpu:.0%}" for name, it in peer["cpu_seconds"].items())
        rate[1] = f"{spans / cpu:,.0f} ({shares})"
        size[1] = f"ClickHouse {peer['bytes'] / spans:.1f}"
    if ours and peer:
        faster = cpu / ours["cpu_seconds"]
        larger = sum(ours["bytes"].values()) / peer["bytes"]
        rate += [f"{faster:.2f} ×", "at least 2 ×", verdict(faster >= 2)]
        size += [f"{larger:.2f} ×", "at most 1 ×", verdict(larger <= 1)]
    else:
        rate, size = rate + [""] * 3, size + [""] * 3
    yield "spans a CPU-second", rate[0], rate[1], rate[2], rate[3], rate[4]
    yield "bytes a span, all tables", size[0], size[1], size[2], size[3], size[4]


def querying(results: Results) -> Iterator[Row]:
    ours, raw = results.get("queries", {}).get("timings"), results.get("peer-queries")
    for page in PAGES if raw else []:
        measure = f"{page}, against raw spans"
        peers = {engine: timings[page] for engine, timings in results["peer-queries"].items()}
        if ours:
            yield race(measure, ours[f"{page}, unfiltered"], peers, 10)
        else:
            yield measure, "", "; ".join(f"{k} {shown(v)}" for k, v in peers.items()), "", "", ""
    if ours and raw:
        scan = {"DuckDB": raw["DuckDB"]["trace"]}
        yield race("one trace by id, against a scan of raw spans", ours["trace"], scan, 10)
    pages = [f"{page}, {label}" for page in PAGES for label in filters_of(page)]
    on_files = [(name, f"{name}, against `calls` files", 1.0) for name in pages]
    on_files += [(name, f"SQL: {name}", 1 / 1.5) for name in statements("ad_hoc.sql")]
    on_files += [("trace", "one trace by id, against `spans` files", 10)]
    for name, measure, times_faster in on_files if ours else []:
        if "files" in results:
            yield race(measure, ours[name], {"DuckDB": results["files"][name]}, times_faster)
        else:
            yield measure, shown(ours[name]), "", "", "", ""


def of_size(results: Results) -> Iterator[Row]:
    if "load" in results or "peer-load" in results:
        yield from loading(results.get("load"), results.get("peer-load"))
    yield from querying(results)
    for step, measure in ("load", "`serve` taking in spans"), ("rebuild", "`rebuild`"):
        if step in results:
            yield memory(measure, results[step])
    if "queries" in results:
        yield memory("`serve` answering all these", results["queries"])


def growth(sizes: dict[int, Results]) -> Iterator[Row]:
    asked = {calls: results["queries"] for calls, results in sizes.items() if "queries" in results}
    if len(asked) < 2:
        return
    few, many = min(asked), max(asked)
    measures = {
        "counts": f"counts, rates and latencies, from {few:,} to {many:,} calls",
        "metrics": "the same with distinct counts",
    }
    for name, measure in (measures | {f"{page}, unfiltered": page for page in PAGES}).items():
        small, large = (asked[calls]["timings"][name] for calls in (few, many))
        ratio = large["seconds"] / small["seconds"]
        target, result = ("at most 2 ×", verdict(ratio <= 2)) if name == "counts" else ("", "")
        yield measure, f"{shown(small)} to {shown(large)}", "", f"{ratio:.2f} ×", target, result


def of_day(day: dict[str, Any]) -> Iterator[Row]:
    p99, rate = day["p99_seconds"], day["sent"]["spans"] / day["cpu_seconds"]
    target, is_met = f"under {MOST_LAG_SECONDS} s", p99 < MOST_LAG_SECONDS
    yield "acknowledged to visible, p99", f"{p99:.2f} s", "", "", target, verdict(is_met)
    yield "spans a CPU-second", f"{rate:,.0f}", "", "", "", ""
    yield memory("`serve` taking in spans", day)


def markdown(title: str, rows: Iterator[Row]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    head = ["| " + " | ".join(HEADINGS) + " |", "|---" * len(HEADINGS) + "|"]
    return "\n".join([f"### {title}", "", *head, *lines, "", ""]) if lines else ""
