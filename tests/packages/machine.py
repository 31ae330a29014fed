"""A user's machine: a folder outside the checkout, with Python and Node.js but no Rust."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

CHECKOUT = Path(__file__).resolve().parents[2]
# The protocol's reference server, in the version that the other tests use.
SERVER = "@modelcontextprotocol/server-everything"
SERVER_VERSION = json.loads((CHECKOUT / "package.json").read_text())["devDependencies"][SERVER]
SERVER_COMMAND = ["node", f"node_modules/{SERVER}/dist/index.js", "stdio"]


def path_without_rust() -> list[str]:
    def is_kept(folder: str) -> bool:
        has_rust = shutil.which("cargo", path=folder) or shutil.which("rustc", path=folder)
        return not has_rust and not Path(folder).resolve().is_relative_to(CHECKOUT)

    return list(filter(is_kept, os.get_exec_path()))


class Machine:
    """It starts with a new virtual environment, and with empty caches for pip, uv and npm."""

    def __init__(self, packages: Path) -> None:
        self.packages = packages.resolve()
        self.folder = Path(tempfile.mkdtemp()).resolve()
        commands = self.folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        ours = ("OTEL_", "UPTAKE_", "PYTHON", "VIRTUAL_ENV", "NODE_PATH")
        self.variables = {key: it for key, it in os.environ.items() if not key.startswith(ours)}
        self.variables |= {
            "PATH": os.pathsep.join([str(commands), *path_without_rust()]),
            "PIP_NO_CACHE_DIR": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_CACHE_DIR": str(self.folder / "uv-cache"),
            "npm_config_cache": str(self.folder / "npm-cache"),
            "npm_config_update_notifier": "false",
        }
        (self.folder / "package.json").write_text("{}")
        self.run(sys.executable, "-m", "venv", "venv")

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.variables["PATH"])

    def package(self, pattern: str) -> str:
        """The path of the one built file whose name matches."""
        (found,) = self.packages.glob(pattern)
        return str(found)

    def start(self, *command: str, **options: Any) -> "subprocess.Popen[str]":
        words = [self.which(command[0]) or command[0], *command[1:]]
        return subprocess.Popen(words, cwd=self.folder, env=self.variables, text=True, **options)

    def run(self, *command: str) -> str:
        process = self.start(*command, stdout=subprocess.PIPE)
        output, _ = process.communicate()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command, output)
        return output

    def install_wheels(self) -> None:
        wheels = [self.package("uptake_analytics-*.whl"), self.package("uptake_tap-*.whl")]
        self.run("pip", "install", "--no-index", *wheels)

    def npm_install(self, *packages: str) -> None:
        self.run("npm", "install", "--no-audit", "--no-fund", *packages)

    def install_server(self) -> None:
        self.npm_install(f"{SERVER}@{SERVER_VERSION}")

    @contextmanager
    def serve(self) -> Iterator[str]:
        """Runs `uptake serve`, points the exporters at it, and gives the dashboard's URL."""
        ports = ["--otlp-grpc", ":0", "--otlp-http", ":0", "--web", ":0"]
        data = tempfile.mkdtemp(dir=self.folder)
        with self.start(
            "uptake", "serve", "--data", data, *ports, stderr=subprocess.PIPE
        ) as uptake:
            try:
                assert uptake.stderr
                self.variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = announced(
                    uptake.stderr, "OTLP/HTTP"
                )
                yield announced(uptake.stderr, "Dashboard")
            finally:
                self.variables.pop("OTEL_EXPORTER_OTLP_ENDPOINT", None)
                uptake.kill()

    def call(self, command: list[str], params: dict[str, Any]) -> Any:
        """Starts a stdio server, calls one tool, and returns the result once the server ends."""
        client = {"name": "install-test", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        with self.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            exchange(server, {"id": 1, "method": "initialize", "params": hello})
            exchange(server, {"method": "notifications/initialized"})
            result = exchange(server, {"id": 2, "method": "tools/call", "params": params})
            server.communicate()
        return result

    def see_first_call(self, tap: list[str]) -> tuple[Any, list[Any]]:
        """Wraps the reference server. Returns its result, and the dashboard's rows of calls."""
        echo = {"name": "echo", "arguments": {"message": "hello"}}
        with self.serve() as dashboard:
            result = self.call([*tap, "wrap", "--", *SERVER_COMMAND], echo)
            return result, calls_on(dashboard, "echo")


def announced(stderr: IO[str], label: str) -> str:
    """The last word of the next line that starts with this label."""
    return next(line for line in stderr if line.startswith(label)).split()[-1]


def exchange(server: "subprocess.Popen[str]", message: dict[str, Any]) -> Any:
    """Sends a message, and returns its result if it is a request."""
    assert server.stdin and server.stdout
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
    if "id" not in message:
        return None
    replies = map(json.loads, server.stdout)
    return next(reply["result"] for reply in replies if "method" not in reply)


def calls_on(dashboard: str, tool: str) -> list[Any]:
    """Waits until the page of calls links to this tool, and returns that page's rows."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 60
    while f">{tool}<" not in opener.open(f"{dashboard}/projects/default/calls").read().decode():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the dashboard shows no call of {tool}")
        time.sleep(0.05)
    view = json.load(opener.open(f"{dashboard}/api/v1/projects/default/pages/calls"))
    return list(view["tables"]["calls"]["rows"])
