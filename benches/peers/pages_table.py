"""The results of `pages.py` beside their targets, as Markdown. A missed target is in bold."""

from collections.abc import Iterator

from results import Results

# By the number of calls, how many times faster than DuckDB the overview and any other page must be.
TARGETS = {5_000_000: (10, 3), 140_000_000: (100, 30)}
# These are timed too, but are not pages, and have no target.
NOT_PAGES = ("report", "metrics")
GROWTH = (500_000, 5_000_000)
MOST_GROWTH = 3
MOST_MIB = 1024


def marked(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}**"


def times(calls: int, results: Results) -> Iterator[str]:
    alone, beside = results["yardstick"]["seconds"], results["pages"].get("beside", {})
    runs = [it for by_filter in beside.values() for it in by_filter.values()]
    of_overview, of_others = TARGETS.get(calls, (0, 0))
    yield f"DuckDB takes {alone:.2f} s. Cells have seconds, and how many times faster that is.\n"
    if runs:
        yield f"The ratios use its runs beside each page: {min(runs):.2f} to {max(runs):.2f} s.\n"
    yield "| Page | No filter | One tool | One client | One tenant |\n|---|---|---|---|---|"
    for name, by_filter in results["pages"]["seconds"].items():
        cells = []
        for narrowed in "none", "tool", "client", "tenant":
            target = of_overview if (name, narrowed) == ("overview", "none") else of_others
            target = 0 if name in NOT_PAGES else target
            seconds = by_filter.get(narrowed)
            ratio = beside.get(name, {}).get(narrowed, alone) / (seconds or 1)
            shown = f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}"
            cells.append(marked(f"{seconds:.2f} ({shown} ×)", ratio >= target) if seconds else "")
        yield f"| {name} | {' | '.join(cells)} |"
    yield ""


def memory(results: Results) -> Iterator[str]:
    for step in (step for step in ("load", "pages", "readers") if step in results):
        mib = results[step]["peak_mib"]
        yield f"- Peak memory during `{step}`: " + marked(f"{mib:.0f} MiB", mib < MOST_MIB)


def slowest_page(results: Results) -> float:
    """Without the report and the API's answers."""
    seconds = results["pages"]["seconds"].items()
    pages = [it for name, it in seconds if name not in NOT_PAGES and "JSON" not in name]
    return float(max(max(by_filter.values()) for by_filter in pages))


def lines(sizes: dict[int, Results]) -> Iterator[str]:
    for calls, results in sizes.items():
        yield f"\n### {calls:,} calls\n"
        if "pages" in results and "yardstick" in results:
            yield from times(calls, results)
        yield from memory(results)
        if readers := results.get("readers"):
            failed = len(readers["faults"])
            yield "- Ten readers: " + marked(
                f"{failed} of {readers['loads']} loads failed", not failed
            )
        for name, size in results.get("pages", {}).get("reads", {}).items():
            yield f"- Bytes, {name}: {size:,}"
    if all("pages" in sizes.get(calls, {}) for calls in GROWTH):
        few, many = (slowest_page(sizes[calls]) for calls in GROWTH)
        growth = marked(f"{many / few:.1f} ×", many / few <= MOST_GROWTH)
        yield f"\nThe slowest page goes from {few:.2f} s to {many:.2f} s: {growth}."


def markdown(sizes: dict[int, Results]) -> str:
    return "\n".join(lines(sizes))
