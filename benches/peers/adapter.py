"""As much of ClickHouse's HTTP interface as rotel needs, since chdb has none."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue
from urllib.parse import parse_qs, urlsplit

from peer_clickhouse import ClickHouse
from timing import THREADS


class Adapter(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Insert)
        self.idle: SimpleQueue[ClickHouse] = SimpleQueue()
        for _ in range(THREADS):
            self.idle.put(ClickHouse(folder))
        # For each request, the CPU time that was spent outside ClickHouse.
        self.cpu_seconds: list[float] = []


class Insert(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Adapter
    counted_until = 0.0

    def do_POST(self) -> None:
        [query] = parse_qs(urlsplit(self.path).query)["query"]
        body = list(self.chunks())
        clickhouse = self.server.idle.get()
        self.server.cpu_seconds.append(time.thread_time() - self.counted_until)
        try:
            clickhouse.insert(query.strip().removesuffix("FORMAT RowBinary"), body)
        finally:
            self.counted_until = time.thread_time()
            self.server.idle.put(clickhouse)
        self.send_response_only(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def chunks(self) -> Iterator[bytes]:
        if length := self.headers["content-length"]:
            yield self.rfile.read(int(length))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()


@contextmanager
def adapting(folder: Path) -> Iterator[Adapter]:
    with Adapter(folder) as adapter:
        threading.Thread(target=adapter.serve_forever, daemon=True).start()
        try:
            yield adapter
        finally:
            adapter.shutdown()
            for _ in range(THREADS):
                adapter.idle.get().close()
