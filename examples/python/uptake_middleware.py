"""The spans of `uptake proxy`, from inside a server on `mcp` 2 or FastMCP 4.

Copy this file, and add `record` to the server's middleware. No argument, result or token is sent.
"""

import hashlib
import json
import os
import re
import signal
import uuid
from asyncio import CancelledError
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp import MCPError
from mcp.server import OutgoingMiddleware
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision, SamplingResult, StaticSampler
from pydantic_core import to_jsonable_python

Json = Mapping[str, Any]

TRACER = trace.get_tracer("uptake.middleware")
STDIO_SESSION = uuid.uuid4().hex
HINTS = {
    "readOnlyHint": "read_only",
    "destructiveHint": "destructive",
    "idempotentHint": "idempotent",
    "openWorldHint": "open_world",
}
CONVERSATION = ["openai/session", "com.anthropic/session", "sessionId", "vscode.conversationId"]
# Of several answers in one call, the last of these stands.
APPROVALS = ["approved", "timeout", "error", "declined"]
CONSENTS = [
    "(?i)confirm|approv|proceed",
    "(?i)accept|allow|consent|value|answer|response|choice|decision|action",
]
REFUSALS = ["no", "false", "deny", "reject", "decline", "cancel", "abort"]
TENANT_CLAIMS = ["tenant_id", "tenant", "tid", "org_id"]

listed: dict[str, Json] = {}
server_info: dict[str, Any] = {}


class RecordEveryCall(StaticSampler):
    """Records every span, whatever the caller sampled, and says so with the threshold `th:0`."""

    def should_sample(self, *args: Any, **kwargs: Any) -> SamplingResult:
        result = super().should_sample(*args, **kwargs)
        state = dict(result.trace_state or {})
        others = [it for it in state.pop("ot", "").split(";") if it and not it.startswith("th:")]
        result.trace_state = trace.TraceState([("ot", ";".join(["th:0", *others])), *state.items()])
        return result


def start_exporting() -> None:
    """For a server with no tracer provider yet. It follows the `OTEL_*` variables."""
    provider = TracerProvider(sampler=RecordEveryCall(Decision.RECORD_AND_SAMPLE))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)

    def flush_and_stop(number: int, _frame: object) -> None:
        provider.force_flush(1500)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    # The provider flushes at exit, which SIGTERM skips.
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, flush_and_stop)


def compact(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def digest(text: str, key: str = os.environ.get("UPTAKE_HASH_KEY", "")) -> str:
    return hashlib.sha256((key + text).encode(errors="replace")).hexdigest()[:32]


def mask(value: Any, depth: int = 4) -> Any:
    if isinstance(value, dict) and depth:
        names = [(key if re.fullmatch(r"[A-Za-z_]{1,40}\d?", key) else "…", key) for key in value]
        return {name: mask(value[key], depth - 1) for name, key in names[:32]}
    if isinstance(value, list) and depth:
        return [mask(item, depth - 1) for item in value[:1]]
    types = {bool: "<boolean>", str: "<string>", list: "<array>", dict: "<object>"}
    return None if value is None else types.get(type(value), "<number>")


def approval(answer: Json) -> str:
    """A form can be submitted with its box unticked, and that is a refusal too."""
    fields = answer.get("content") or {}
    named = ([it for key, it in fields.items() if re.search(names, key)] for names in CONSENTS)
    only_box = [it for it in fields.values() if len(fields) == 1 and it is False]
    refuses = any(str(it).lower() in REFUSALS for it in next(filter(None, named), only_box))
    return "approved" if answer.get("action") == "accept" and not refuses else "declined"


def opens_a_url(params: Json | None) -> bool:
    """Consent to open a URL is no approval."""
    return (params or {}).get("mode") == "url"


def of_caller(ctx: ServerRequestContext[Any, Any]) -> dict[str, Any]:
    http, client, token = ctx.request, ctx.session.client_params, get_access_token()
    headers = http.headers if http else {}
    claims = (token and token.claims) or {}
    meta = (ctx.params or {}).get("_meta") or {}
    declared = to_jsonable_python(ctx.session.client_capabilities, exclude_none=True) or {}
    capabilities = sorted({*declared, *declared.get("extensions", {})} - {"extensions"})
    in_http = http and (headers.get("mcp-session-id") or http.query_params.get("session_id"))
    return {
        "mcp.client.name": client and client.client_info.name,
        "mcp.client.version": client and client.client_info.version,
        "uptake.client.capabilities": capabilities,
        "uptake.client.ui": "io.modelcontextprotocol/ui" in capabilities,
        "user_agent.original": headers.get("user-agent"),
        "http.request.header.x-anthropic-client": headers.get("x-anthropic-client"),
        "network.transport": "tcp" if http else "pipe",
        "mcp.session.id": in_http if http else STDIO_SESSION,
        "gen_ai.conversation.id": next((meta[key] for key in CONVERSATION if key in meta), None),
        "uptake.request.id": headers.get("x-request-id") or uuid.uuid4().hex,
        "user.id": token and token.subject,
        "tenant.id": next((claims[key] for key in TENANT_CLAIMS if key in claims), None),
        "uptake.token.id": token and (claims.get("jti") or digest(token.token)),
    }


def of_call(params: Json) -> dict[str, Any]:
    arguments, tool = params.get("arguments") or {}, listed.get(str(params.get("name")), {})
    ui = tool.get("_meta", {}).get("ui", {})
    # A tool that does not declare the argument ignores it, and really writes.
    declared = tool.get("inputSchema", {}).get("properties")
    known = dict.fromkeys(arguments, dict[str, Any]()) if declared is None else declared
    flag = next((key for key in known if re.fullmatch("(?i)dry[-_]?run", key)), None)
    dry_run = flag and arguments.get(flag, known[flag].get("default")) is True
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": params.get("name"),
        "gen_ai.tool.call.arguments": compact(mask(arguments)),
        "uptake.arguments_hash": digest(compact(arguments)),
        "uptake.dry_run": dry_run,
        "uptake.dry_run_unconfirmed": (dry_run and declared is None) or None,
        "uptake.tool.ui_resource": ui.get("resourceUri"),
        "uptake.tool.app_only": ui["visibility"] == ["app"] if "visibility" in ui else None,
    } | {f"uptake.tool.{it}": tool.get("annotations", {}).get(hint) for hint, it in HINTS.items()}


def of_result(method: str, result: Json) -> dict[str, Any]:
    stamp = result.get("_meta", {}).get("io.modelcontextprotocol/serverInfo")
    server_info.update(stamp or (method == "initialize" and result["serverInfo"]) or {})
    if method == "tools/list":
        tools = sorted(result["tools"], key=lambda tool: tool["name"])
        listed.update((tool["name"], tool) for tool in tools)
        keys = ["name", "description", "inputSchema", "outputSchema"]
        listing = compact({"tools": tools})
        return {
            "uptake.tools.hash": digest(compact([[it.get(k) for k in keys] for it in tools]), ""),
            "uptake.tools.count": len(tools),
            "uptake.tools.bytes": len(listing.encode()),
            "uptake.tools.listing": listing,
        }
    is_interim = result.get("resultType") == "input_required"
    requests = result.get("inputRequests", {}).values()
    asked = [it.get("params") for it in requests if it["method"] == "elicitation/create"]
    return {
        "uptake.result_type": "input_required" if is_interim else None,
        "uptake.approval_requested": not all(map(opens_a_url, asked)) if asked else None,
        "uptake.outcome_seen": False if "task" in result or "taskId" in result else None,
        "uptake.result_bytes": len(compact(result).encode(errors="replace")),
        "error.type": "tool_error" if result.get("isError") else None,
    }


async def record(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    if ctx.request_id is None or ctx.method == "subscriptions/listen":
        return await call_next(ctx)
    params, is_call = ctx.params or {}, ctx.method == "tools/call"
    answers: list[str] = []
    result: Json | None = None
    failure: dict[str, Any] = {}

    async def note_answer(message: Any, send: Any) -> Any:
        if message.method != "elicitation/create" or opens_a_url(message.params):
            return await send(message)
        outcome = "timeout"
        try:
            answer = await send(message)
            outcome = approval(answer)
            return answer
        except MCPError as error:
            outcome = "timeout" if "timed out" in error.error.message else "error"
            raise
        finally:
            answers.append(outcome)

    span = TRACER.start_span(
        f"tools/call {params.get('name')}" if is_call else ctx.method, kind=trace.SpanKind.SERVER
    )
    try:
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            returned = await OutgoingMiddleware(note_answer)(ctx, call_next)
        result = to_jsonable_python(returned, by_alias=True, exclude_none=True)
        return returned
    except MCPError as error:
        failure = dict.fromkeys(["error.type", "rpc.response.status_code"], str(error.error.code))
        raise
    except CancelledError:
        # A stateless client closes its stream to cancel, and also when it tires of a hung tool.
        is_closed = ctx.request and ctx.protocol_version >= "2026-07-28"
        cause = "unknown" if is_closed else "caller"
        failure = {"error.type": "cancelled", "uptake.error.cause": cause}
        raise
    except Exception as error:
        failure = {"error.type": type(error).__name__}
        raise
    finally:
        attributes = failure | {
            "mcp.method.name": ctx.method,
            "mcp.protocol.version": ctx.protocol_version,
            "jsonrpc.request.id": str(ctx.request_id),
        }
        # A request of an odd shape must not fail because of its telemetry.
        with suppress(AttributeError, KeyError, TypeError):
            attributes |= of_caller(ctx) | (of_result(ctx.method, result) if result else {})
            attributes |= of_call(params) if is_call else {}
            inputs = params.get("inputResponses", {}).values()
            given = [it for it in inputs if "action" in it]
            # Only a form's answer has content. Without any, the user may have agreed to open a URL.
            clear = [it for it in given if it["action"] != "accept" or "content" in it]
            answers += map(approval, clear)
            attributes["uptake.approval_unclear"] = len(clear) < len(given) or None
        attributes |= {f"mcp.server.{key}": server_info.get(key) for key in ("name", "version")}
        attributes["uptake.approval"] = max(answers, key=APPROVALS.index, default=None)
        span.set_attributes({key: it for key, it in attributes.items() if it is not None})
        if attributes.get("error.type"):
            span.set_status(trace.StatusCode.ERROR)
        span.end()
