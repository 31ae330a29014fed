"""Sets up the export of spans if the program has not, and sends the last ones at exit."""

import atexit
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from ._pending import PENDING
from ._sampler import Sampler

LOG = logging.getLogger("uptake_tap")
FLUSH_SECONDS = 1.2
# The tap's defaults for the batch processor, where no `OTEL_BSP_*` variable sets them.
QUEUE_SPANS = 32_768
DELAY_MILLISECONDS = 500


@contextmanager
def guarded() -> Iterator[None]:
    """Logs an exception and goes on. A request must never fail because of its telemetry."""
    try:
        yield
    except Exception:
        LOG.exception("uptake_tap could not record a request")


class Worker(threading.Thread):
    """Ends the requests that have waited long enough, and at exit all of them."""

    def __init__(self) -> None:
        super().__init__(name="uptake_tap", daemon=True)
        self.is_exiting = threading.Event()
        self.is_signalled = False

    def run(self) -> None:
        while not self.is_exiting.wait(1):
            with guarded():
                PENDING.tick()
        PENDING.finish(self.is_signalled)
        flush()


worker: Worker | None = None


def flush() -> None:
    """Sends the spans that have ended, and waits for that. It runs by itself at exit.

    Call it where the process may be frozen or killed without notice, as in a serverless function.
    """
    if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        force_flush()


def is_switched_off() -> bool:
    return variable("OTEL_SDK_DISABLED") == "true" or variable("OTEL_TRACES_EXPORTER") == "none"


def variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def start(server_name: str) -> None:
    """Runs at each request. Until the first, the program may set its own provider, or fork."""
    global worker
    if worker:
        return
    worker = Worker()
    worker.start()
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(default_provider(server_name))
    # Registered after any provider's own handler, so that it runs before that one.
    atexit.register(finish)
    finish_on_sigterm()


def default_provider(server_name: str) -> TracerProvider:
    protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or variable(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    if protocol == "grpc":
        LOG.warning("uptake_tap sends OTLP over HTTP. To use gRPC, set your own tracer provider.")
    is_named = SERVICE_NAME in OTELResourceDetector().detect().attributes
    resource = Resource.create({} if is_named else {SERVICE_NAME: server_name})
    provider = TracerProvider(Sampler(), resource, shutdown_on_exit=False)
    processor = BatchSpanProcessor(
        OTLPSpanExporter(),
        max_queue_size=None if variable("OTEL_BSP_MAX_QUEUE_SIZE") else QUEUE_SPANS,
        schedule_delay_millis=None if variable("OTEL_BSP_SCHEDULE_DELAY") else DELAY_MILLISECONDS,
    )
    provider.add_span_processor(processor)
    return provider


def finish(is_signalled: bool = False) -> None:
    """Ends the open requests, and waits a short time for the export."""
    if worker:
        worker.is_signalled = is_signalled
        worker.is_exiting.set()
        worker.join(FLUSH_SECONDS)


def finish_and_die(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    finish(is_signalled=True)
    signal.raise_signal(number)


def finish_on_sigterm() -> None:
    """SIGTERM skips the exit handlers, unless the program handles that signal itself."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, finish_and_die)


def forget_the_parent() -> None:
    """A forked child has none of its parent's requests, and SIGTERM must end it as usual."""
    global worker
    worker = None
    PENDING.clear()
    if signal.getsignal(signal.SIGTERM) is finish_and_die:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=forget_the_parent)
