"""A pending request, and its span."""

import re
import time
from dataclasses import dataclass

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from . import _approval, _peers
from ._json import Json, get, members, short
from ._origin import Origin
from ._outcome import Outcome
from ._peers import Attributes

TOOL_CALL = "tools/call"
SECOND = 10**9
TRACER = trace.get_tracer("uptake.middleware")
PROPAGATOR = TraceContextTextMapPropagator()
URI_SCHEME = re.compile("[A-Za-z0-9+.-]{0,32}:")


@dataclass(frozen=True)
class Lingering:
    """The outcome of a request that seems to be over, unless a late message changes it."""

    outcome: Outcome
    since: int
    until: int
    # The client has given up, so a response would no longer change its outcome.
    is_final: bool


class Request:
    def __init__(self, origin: Origin, id: Json, method: str, params: Json, start: int) -> None:
        self.origin = origin
        self.id = short(id)
        self.method = method
        self.start = start
        # The tool or prompt.
        self.target = short(get(params, "name")) if method in (TOOL_CALL, "prompts/get") else None
        # The task that this asks about, or the cursor of a listing.
        self.subject = short(get(params, "taskId"), get(params, "cursor"))
        # The task that runs this call, and the keys of that task's requests to open a URL.
        self.task: str | None = None
        self.url_requests: list[str] = []
        self.approval: str | None = None
        self.open_questions = 0
        self.may_be_cancelled = False
        self.lingering: Lingering | None = None
        self.peers: Attributes = {}
        self.attributes: Attributes = {
            "gen_ai.conversation.id": _peers.conversation(params),
            "gen_ai.prompt.name": self.target if method == "prompts/get" else None,
            "mcp.resource.uri": scheme_of(params) if method == "resources/read" else None,
        }
        name = method if self.target is None else f"{method} {self.target}"
        parent = parent_context(params, origin)
        self.span = TRACER.start_span(name, parent, trace.SpanKind.SERVER, start_time=start)

    def approve(self, approval: str | None) -> None:
        self.approval = _approval.strongest(self.approval, approval)

    def linger(self, outcome: Outcome, seconds: int, is_final: bool = False) -> None:
        now = time.time_ns()
        self.lingering = Lingering(outcome, now, now + seconds * SECOND, is_final)

    def end_span(self, outcome: Outcome, end: int, is_accepted: bool) -> None:
        """`is_accepted` says whether the server accepted the caller's identity."""
        origin, caller = self.origin, self.origin.caller
        # A refused request would otherwise inherit the user of the session that it names.
        is_denied = outcome.attributes.get("http.response.status_code") in (401, 403)
        span_id = trace.format_span_id(self.span.get_span_context().span_id)
        attributes = {
            "mcp.method.name": self.method,
            "jsonrpc.request.id": self.id,
            "mcp.session.id": origin.session if is_accepted or not is_denied else None,
            "network.transport": "tcp" if origin.is_http else "pipe",
            "network.protocol.name": "http" if origin.is_http else None,
            "user_agent.original": origin.header("user-agent"),
            "http.request.header.x-anthropic-client": origin.header("x-anthropic-client"),
            "uptake.request.id": origin.header("x-request-id") or span_id,
            "uptake.approval": self.approval,
            **self.peers,
            **self.attributes,
            **outcome.attributes,
        }
        if is_accepted:
            attributes["user.id"] = caller.user
            attributes["tenant.id"] = caller.tenant
            attributes["uptake.token.id"] = caller.token_id
        self.span.set_attributes({key: it for key, it in attributes.items() if it is not None})
        if "error.type" in outcome.attributes:
            self.span.set_status(trace.StatusCode.ERROR, outcome.message)
        self.span.end(max(end, self.start))


def scheme_of(params: Json) -> str | None:
    """A resource's URI with all but its scheme masked, as in `file:…`."""
    scheme = URI_SCHEME.match(str(get(params, "uri")))
    return f"{scheme[0]}…" if scheme else None


def parent_context(params: Json, origin: Origin) -> context.Context:
    """The trace to continue: from `_meta`, else the span of the HTTP server, else the header."""
    meta = members(get(params, "_meta"))
    in_meta = PROPAGATOR.extract({key: it for key, it in meta.items() if isinstance(it, str)})
    for candidate in (in_meta, context.get_current()):
        if trace.get_current_span(candidate).get_span_context().is_valid:
            return candidate
    return PROPAGATOR.extract(origin.headers, context.get_current())
