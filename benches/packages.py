"""Times the way from the built packages to a first call, and what the tap costs a server.

Run `python -m benches.packages DIST` in the checkout, on Linux, after `deploy/packages.sh DIST`.
"""

import argparse
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from tests.packages.machine import SERVER_COMMAND, Machine, exchange

# An open-source dashboard for OpenTelemetry traces that also installs with one line of pip.
PEER = "arize-phoenix"
STARTS = 50
CALLS = 10_000


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def first_call(packages: Path) -> dict[str, float]:
    """Each step's time, on a machine that has nothing cached."""
    start = time.perf_counter()
    machine = Machine(packages)
    times = {
        "Create a virtual environment": time.perf_counter() - start,
        "Install both wheels": seconds(machine.install_wheels),
        "Install the third-party server": seconds(machine.install_server),
        "Start, call and see the call": seconds(lambda: machine.see_first_call(["uptake-tap"])),
    }
    machine.remove()
    return times | {"In all": sum(times.values())}


def peer_install(packages: Path) -> float:
    machine = Machine(packages)
    taken = seconds(lambda: machine.run("pip", "install", PEER))
    print(machine.run("pip", "show", PEER).splitlines()[1], "of", PEER)
    machine.remove()
    return taken


def start_up(machine: Machine, prefix: list[str]) -> float:
    """The time until `cat` has echoed a line. It starts at once, so it hides nothing."""
    start = time.perf_counter()
    with machine.start(*prefix, "cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        print("hello", file=process.stdin, flush=True)
        assert process.stdout.readline() == "hello\n"
        return time.perf_counter() - start


def peak_mebibytes(process: "subprocess.Popen[str]") -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def memory(machine: Machine, prefix: list[str]) -> tuple[float, float]:
    """The first process's peak resident memory after the handshake, and after many calls."""
    client = {"name": "benchmark", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    echo = {"name": "echo", "arguments": {"message": "hello"}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with machine.start(*prefix, *SERVER_COMMAND, **pipes) as process:
        exchange(process, {"id": 0, "method": "initialize", "params": hello})
        idle = peak_mebibytes(process)
        for number in range(1, CALLS + 1):
            exchange(process, {"id": number, "method": "tools/call", "params": echo})
        busy = peak_mebibytes(process)
        process.communicate()
    return idle, busy


def report_tap(packages: Path) -> None:
    machine = Machine(packages)
    machine.install_wheels()
    machine.install_server()
    machine.run("pip", "install", "uv")
    machine.npm_install(machine.package("uptake-tap-[a-z]*.tgz"))
    wrap = ["wrap", "--"]
    binaries = {
        "no tap": [],
        "uptake-tap wrap": ["uptake-tap", *wrap],
        "uptake wrap": ["uptake", *wrap],
    }
    launchers = {
        "through uvx": ["uvx", "--from", machine.package("uptake_tap-*.whl"), "uptake-tap", *wrap],
        "through npx": ["npx", "--no", "--", "uptake-tap", *wrap],
    }
    with machine.serve():
        for name, prefix in (binaries | launchers).items():
            median = statistics.median(start_up(machine, prefix) for _ in range(STARTS))
            print(f"Start-up, {name}: {1000 * median:.1f} ms")
        for name, prefix in binaries.items():
            idle, busy = memory(machine, prefix)
            whose = name if prefix else "the server itself"
            print(f"Memory, {whose}: {idle:.1f} MiB, and {busy:.1f} MiB after {CALLS:,} calls")
    machine.remove()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    runs = [first_call(arguments.packages) for _ in range(arguments.runs)]
    for step in runs[0]:
        times = [run[step] for run in runs]
        print(f"{step}: {statistics.median(times):.1f} s, and at most {max(times):.1f} s")
    report_tap(arguments.packages)
    print(f"Install {PEER}: {peer_install(arguments.packages):.1f} s")


if __name__ == "__main__":
    main()
