"""A running `uptake serve`."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from processes import cpu_seconds, running, wait_for

# The longest pause between two steps of its work: it merges files 10 seconds after the last
# arrival, and looks for rollups to build within 16 seconds of that.
QUIET_SECONDS = 18
IDLE_SHARE = 0.02


class Serve:
    def __init__(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        def announced(port: str) -> list[str]:
            return re.findall(rf"^{port} +(\S+)\n", (folder / "serve.log").read_text(), re.M)

        wait_for(lambda: announced("Dashboard"), "serve to listen", process, 600)
        self.process = process
        # A web node announces no such port, and is sent no spans.
        self.otlp = "".join(announced("OTLP/HTTP")) + "/v1/traces"
        self.web = announced("Dashboard")[0].rstrip("/")
        self.inbox = folder / "data/projects/default/inbox"
        self.opener = build_opener(ProxyHandler({}))

    def get(self, route: str, parameters: dict[str, str]) -> Any:
        return json.loads(self.read(f"/api/v1/projects/default/{route}?{urlencode(parameters)}"))

    def read(self, path: str) -> str:
        try:
            with self.opener.open(self.web + path) as response:
                return str(response.read().decode())
        except HTTPError as error:
            error.add_note(f"{path}: {error.read().decode()}")
            raise

    def unrefined(self) -> list[str]:
        return os.listdir(self.inbox) if self.inbox.exists() else []

    def wait_until_refined(self) -> None:
        wait_for(lambda: not self.unrefined(), "an empty inbox", self.process, 3600)

    def wait_until_idle(self) -> None:
        last_busy = time.monotonic()

        def is_idle() -> bool:
            nonlocal last_busy
            before = cpu_seconds(self.process.pid)
            time.sleep(2)
            if self.unrefined() or cpu_seconds(self.process.pid) - before > 2 * IDLE_SHARE:
                last_busy = time.monotonic()
            return time.monotonic() - last_busy >= QUIET_SECONDS

        wait_for(is_idle, "serve to go idle", self.process, 7200)
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.process.args!r} has ended")


@contextmanager
def serving(uptake: Path, folder: Path, *flags: str) -> Iterator[Serve]:
    ports = [f"--{name}=127.0.0.1:0" for name in ("otlp-grpc", "otlp-http", "web")]
    command = [str(uptake), "serve", f"--data={folder / 'data'}", *ports, *flags]
    with running(command, folder / "serve.log") as process:
        yield Serve(process, folder)
