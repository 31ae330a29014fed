"""The sampler that keeps Uptake's counts right."""

import os
import re
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import sampling

# A trace's randomness is a number below this.
WHOLE = 1 << 56
RANDOMNESS = re.compile("rv:([0-9a-f]{14})")


class Sampler(sampling.Sampler):
    """Records every span, whatever the client sampled, because Uptake's figures count spans.

    If `OTEL_TRACES_SAMPLER` sets a ratio, it states that ratio in `tracestate`, so that counts can
    be weighted. Give it to your own `TracerProvider`, if you have one.
    """

    def __init__(self) -> None:
        name = os.environ.get("OTEL_TRACES_SAMPLER", "").strip().lower()
        self._follows_parent = name.startswith("parentbased_")
        ratio = 0.0 if name.endswith("always_off") else 1.0
        if name.endswith("traceidratio"):
            ratio = stated_ratio()
        # A trace is kept if its randomness is at least this.
        self._threshold = WHOLE - int(ratio * WHOLE)

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: trace.SpanKind | None = None,
        attributes: Any = None,
        links: Any = None,
        trace_state: trace.TraceState | None = None,
    ) -> sampling.SamplingResult:
        parent = trace.get_current_span(parent_context).get_span_context()
        state = parent.trace_state
        if self._follows_parent and parent.is_valid:
            is_sampled = parent.trace_flags.sampled
        else:
            # Replace the client's threshold, so that it is not mistaken for this one.
            entries = [it for it in state.get("ot", "").split(";") if it and it[:3] != "th:"]
            ours = "th:" + (f"{self._threshold:014x}".rstrip("0") or "0")
            others = [(key, value) for key, value in state.items() if key != "ot"]
            state = trace.TraceState([("ot", ";".join([ours, *entries])), *others][:32])
            # A trace that states its randomness must be sampled by that, as its other spans are.
            stated = next(filter(None, map(RANDOMNESS.fullmatch, entries)), None)
            randomness = int(stated[1], 16) if stated else trace_id % WHOLE
            is_sampled = randomness >= self._threshold
        if is_sampled:
            return sampling.SamplingResult(sampling.Decision.RECORD_AND_SAMPLE, attributes, state)
        return sampling.SamplingResult(sampling.Decision.DROP, None, state)

    def get_description(self) -> str:
        return "UptakeSampler"


def stated_ratio() -> float:
    """The ratio in `OTEL_TRACES_SAMPLER_ARG`. OpenTelemetry says that an invalid one means 1."""
    try:
        ratio = float(os.environ.get("OTEL_TRACES_SAMPLER_ARG", ""))
    except ValueError:
        return 1.0
    return ratio if 0 <= ratio <= 1 else 1.0
