"""The hook in the MCP SDK, which passes each message to the recorder."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from mcp import MCPError
from mcp.server import OutgoingMiddleware
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.shared.exceptions import NoBackChannelError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, REQUEST_TIMEOUT
from opentelemetry import trace
from pydantic import ValidationError
from pydantic_core import to_jsonable_python
from starlette.requests import HTTPConnection

from . import _approval, _exporting, _origin, _refusals, _tasks
from ._exporting import guarded
from ._json import Json, get, short
from ._origin import Origin
from ._recorder import Recorder
from ._request import PROPAGATOR, Request

Context = ServerRequestContext[Any, Any]


class Middleware:
    """The outermost middleware of a server, so it sees messages as the client does."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    async def __call__(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        if is_lookup(ctx):
            listing = await call_next(ctx)
            self.recorder.tools.remember(listing)
            return listing
        request = None
        with guarded():
            request = self.receive(ctx)
        if request is None:
            return await call_next(ctx)

        watched = OutgoingMiddleware(partial(self.send, request))
        try:
            with trace.use_span(
                request.span, record_exception=False, set_status_on_exception=False
            ):
                result = await watched(under_our_span(ctx), call_next)
        except Exception as exception:
            with guarded():
                self.recorder.respond(request, None, error_of(exception))
            raise
        except BaseException:
            with guarded():
                self.recorder.interrupt(request)
            raise
        with guarded():
            self.recorder.respond(request, as_json(result), None)
        return result

    def receive(self, ctx: Context) -> Request | None:
        _exporting.start(self.recorder.name)
        if isinstance(ctx.request, HTTPConnection):
            _refusals.mark_as_handled(ctx.request.scope)
        if ctx.method == "notifications/cancelled":
            self.recorder.cancel(self.origin_of(ctx), ctx.params)
        # A subscription lasts as long as the client does, so its duration is not a latency.
        if ctx.request_id is None or ctx.method == "subscriptions/listen":
            return None
        method = str(short(ctx.method))
        return self.recorder.begin(self.origin_of(ctx), ctx.request_id, method, ctx.params)

    def origin_of(self, ctx: Context) -> Origin:
        if not isinstance(ctx.request, HTTPConnection):
            return _origin.of_stdio(self.recorder.settings)
        origin = _origin.of_http(ctx.request, self.recorder.settings)
        # The request that opens a session does not name it, and the SDK has no public way to ask.
        connection = getattr(ctx.session, "_connection", None)
        origin.session = origin.session or short(getattr(connection, "session_id", None))
        return origin

    async def send(
        self, request: Request, message: Any, send: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        """Sends a message from a request's handler to the client, and notes a user's answer."""
        if message.method in ("notifications/tasks", "notifications/tasks/status"):
            with guarded():
                _tasks.follow(self.recorder.pending, request.origin.session, message.params)
        if message.method != "elicitation/create" or _approval.opens_a_url(message.params):
            return await send(message)

        task = short(get(message.params, "_meta", "io.modelcontextprotocol/related-task", "taskId"))
        asker = self.recorder.pending.by_task.get((request.origin.session, task), request)
        # If the handler is stopped while it waits, the question stays open.
        asker.open_questions += 1
        try:
            answer = await send(message)
        except Exception as exception:
            asker.open_questions -= 1
            asker.approve(approval_of_failure(exception))
            raise
        asker.open_questions -= 1
        asker.approve(_approval.of_answer(as_json(answer)) or "error")
        return answer


def is_lookup(ctx: Context) -> bool:
    """Whether the SDK is listing the tools for itself, to check the headers of a call."""
    if ctx.method != "tools/list" or not isinstance(ctx.request, HTTPConnection):
        return False
    return ctx.request.headers.get("mcp-method") == "tools/call"


def under_our_span(ctx: Context) -> Context:
    """Makes the SDK's span a child of ours. The SDK prefers `_meta` to the current span."""
    if get(ctx.params, "_meta", "traceparent") is None:
        return ctx
    carrier: dict[str, str] = {}
    PROPAGATOR.inject(carrier)
    return ctx.with_meta(carrier)


def as_json(result: HandlerResult) -> Json:
    """A result is JSON already, unless another middleware made it."""
    if isinstance(result, dict):
        return result
    return to_jsonable_python(result, by_alias=True, exclude_none=True) or {}


def error_of(exception: Exception) -> Json:
    """The JSON-RPC error that the SDK sends when a handler raises."""
    if isinstance(exception, MCPError):
        return {"code": exception.error.code, "message": exception.error.message}
    if isinstance(exception, ValidationError):
        return {"code": INVALID_PARAMS, "message": "Invalid request parameters"}
    return {"code": INTERNAL_ERROR, "message": "Internal server error"}


def approval_of_failure(exception: Exception) -> str | None:
    """The approval of a question that got no answer. `None` if it never reached the client."""
    if isinstance(exception, NoBackChannelError) or not isinstance(exception, MCPError):
        return None
    error = exception.error
    is_unanswered = error.code == REQUEST_TIMEOUT or error.message == "Connection closed"
    return "timeout" if is_unanswered else "error"
