"""Sends seeded workloads to Uptake, ClickHouse and DuckDB, checks that they agree, and prints
the tables. Run it as `cargo bench --bench peers`. It exits with 1 if any answers differ, or a
side has given none.

Each step saves its results in the scratch folder. One that is left out shows its last ones, and is
named under the table with their date.
"""

import argparse
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import agreement
import measure_files
import measure_peers
import measure_uptake
import table
from results import save, saved, saved_before
from timing import progress
from workload import DAYS, LONG_TAIL_DAYS, LongTails, Workload

SIDES = {
    "uptake": ["load", "queries", "files", "rebuild", "day"],
    "peers": ["peer-load", "peer-queries"],
    "table": [],
}
STEPS = SIDES["uptake"] + SIDES["peers"]


def path(text: str) -> Path:
    return Path(text).absolute()


def sizes(text: str) -> list[int]:
    return [int(size) for size in text.split(",") if size]


def steps(text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(STEPS):
        raise argparse.ArgumentTypeError(f"no such step: {', '.join(unknown)}")
    return text.split(",")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for name in "--uptake", "--sender", "--scratch":
        add(name, type=path, required=True)
    add("--sizes", type=sizes, default="1000000,10000000", help="calls [%(default)s]")
    add("--tail-calls", type=int, default=5_000_000, help="with long tails, or 0 [%(default)s]")
    add("--day-calls", type=int, default=5_000_000, help="0 for no such day [%(default)s]")
    add("--lag-seconds", type=int, default=60, help="of sending late in it [%(default)s]")
    add("--runs", type=int, default=3, help="timed runs after one warm-up [%(default)s]")
    add("--only", choices=SIDES, help="measure one side, or with `table` neither")
    add("--skip", type=steps, default=[], help=f"steps to leave out, of {','.join(STEPS)}")
    add("--keep", action="store_true", help="use the stores that are already loaded")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    return options


def measure(options: argparse.Namespace, folder: Path, workload: Workload, step: str) -> None:
    uptake, sender, runs, calls = options.uptake, options.sender, options.runs, workload.calls
    side, loading = ("peers", "peer-load") if step in SIDES["peers"] else ("uptake", "load")
    store, is_loaded = folder / side, (folder / f"{loading}.json").exists()
    work: dict[str, Callable[[], dict[str, Any]]] = {
        "load": partial(measure_uptake.load, uptake, store, sender, workload),
        "queries": partial(measure_uptake.ask, uptake, store, runs),
        "files": partial(measure_files.ask, store, runs),
        "rebuild": partial(measure_uptake.rebuild, uptake, store),
        "day": partial(
            measure_uptake.full_day, uptake, store, sender, workload, options.lag_seconds
        ),
        "peer-load": partial(measure_peers.load, store, sender, workload),
        "peer-queries": partial(measure_peers.ask, store, runs),
    }
    if step == loading and options.keep and is_loaded and store.exists():
        return
    if step in (loading, "day"):
        (folder / f"{step}.json").unlink(missing_ok=True)
        shutil.rmtree(store, ignore_errors=True)
        store.mkdir(parents=True)
    elif not is_loaded:
        sys.exit(f"`{step}` needs `{loading}` first")
    progress(f"== {calls:,} calls: {step}")
    save(folder, step, work[step]())


def main() -> None:
    options, started = arguments(), time.time()
    chosen = [step for step in SIDES.get(options.only, STEPS) if step not in options.skip]
    folders = {calls: options.scratch / f"calls-{calls}" for calls in options.sizes}
    days: dict[str, Workload] = {
        f"day-{options.day_calls}": Workload(options.day_calls),
        f"day-of-long-tails-{options.day_calls}": LongTails(options.day_calls),
    }
    tails_folder = options.scratch / f"long-tails-{options.tail_calls}"
    faults: list[str] = []
    for calls, folder in folders.items():
        for step in chosen:
            if step != "day":
                measure(options, folder, Workload(calls), step)
        faults += [f"{calls:,} calls: {it}" for it in agreement.disagreements(saved(folder))]
        progress(f"{len(faults)} disagreements so far")
    for step in "load", "peer-load":
        if step in chosen and options.tail_calls:
            measure(options, tails_folder, LongTails(options.tail_calls), step)
    if "day" in chosen and options.day_calls:
        for name, workload in days.items():
            measure(options, options.scratch / name, workload, "day")

    results = {calls: saved(folder) for calls, folder in folders.items()}
    for calls, of_size in results.items():
        print(table.markdown(f"{calls:,} calls over {DAYS} days", table.of_size(of_size)), end="")
    print(table.markdown("From size to size", table.growth(results)), end="")
    if tails := saved(tails_folder):
        title = f"{options.tail_calls:,} calls with long tails over {LONG_TAIL_DAYS} days"
        print(table.markdown(title, table.of_size(tails)), end="")
        faults += agreement.disagreements(tails)
    for name, workload in days.items():
        if day := saved(options.scratch / name).get("day"):
            kind = " with long tails" if isinstance(workload, LongTails) else ""
            title = f"A day of {workload.calls:,} calls{kind}"
            print(table.markdown(title, table.of_day(day)), end="")
            faults += agreement.day_disagreements(day)
    for folder in [*folders.values(), tails_folder, *(options.scratch / name for name in days)]:
        for step, date in saved_before(folder, started).items():
            print(f"Not of this run, so maybe of another binary: {folder.name}, {step}, {date}")
    missing = {step for of_size in results.values() for step in agreement.unchecked(of_size)}
    if faults:
        sys.exit("\n".join([f"THE ANSWERS DISAGREE, in {len(faults)} places:", *faults[:50]]))
    if missing:
        sys.exit(f"The answers were not all compared, for lack of: {', '.join(sorted(missing))}")


if __name__ == "__main__":
    main()
