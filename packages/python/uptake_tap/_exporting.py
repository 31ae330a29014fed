"""Sets up the export of spans if the program has not, and sends the last ones at exit."""

import atexit
import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from ._recorder import Recorder
from ._sampler import Sampler

LOG = logging.getLogger("uptake_tap")
FLUSH_SECONDS = 1.2
# The tap's defaults for the batch processor, where no `OTEL_BSP_*` variable sets them.
QUEUE_SPANS = 32_768
DELAY_MILLISECONDS = 500

recorders: list[Recorder] = []
is_exiting = threading.Event()


@contextmanager
def guarded() -> Iterator[None]:
    """Logs an exception and goes on. A request must never fail because of its telemetry."""
    try:
        yield
    except Exception:
        LOG.exception("uptake_tap could not record a request")


def end_waiting_requests() -> None:
    while not is_exiting.wait(1):
        for recorder in recorders:
            with guarded():
                recorder.pending.tick()
    for recorder in recorders:
        recorder.pending.finish()
    flush()


worker = threading.Thread(target=end_waiting_requests, name="uptake_tap", daemon=True)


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


def start(recorder: Recorder) -> None:
    """Runs at each request. Until the first, the program may set its own provider, or fork."""
    if recorder in recorders:
        return
    recorders.append(recorder)
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(default_provider(recorder.name))
    if len(recorders) == 1:
        worker.start()
        # Registered after any provider's own handler, so that it runs before that one.
        atexit.register(finish)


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


def finish() -> None:
    """Ends the open requests, and waits a short time for the export."""
    if worker.is_alive():
        is_exiting.set()
        worker.join(FLUSH_SECONDS)


def finish_on_sigterm() -> None:
    """SIGTERM skips the exit handlers, unless the program handles that signal itself."""

    def finish_and_die(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        finish()
        signal.raise_signal(number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, finish_and_die)
