"""The one call that instruments a server."""

from collections.abc import Sequence
from functools import wraps
from typing import Any, Protocol

from mcp.server.lowlevel import Server

from . import _exporting
from ._lifespan import FlushAtShutdown
from ._middleware import Middleware
from ._recorder import Recorder
from ._refusals import RecordRefusals
from ._settings import KeptArgument, Settings

# The methods with which the SDK's servers and FastMCP build an HTTP application.
APP_BUILDERS = ("streamable_http_app", "sse_app", "http_app")


class McpServer(Protocol):
    """An `MCPServer` or a low-level `Server` of `mcp` 2, or a `FastMCP` of FastMCP 4."""

    @property
    def name(self) -> str: ...


def instrument(
    server: McpServer,
    *,
    user: str | None = None,
    tenant: str | None = None,
    user_claim: str | None = None,
    tenant_claim: str | None = None,
    user_header: str | None = None,
    tenant_header: str | None = None,
    dry_run_arguments: Sequence[str] = (),
    keep_arguments: Sequence[str] = (),
) -> None:
    """Makes a server emit one OpenTelemetry span for each request.

    Call it before you run the server or build its HTTP application. If the program has set no
    tracer provider by the first request, spans go to `OTEL_EXPORTER_OTLP_ENDPOINT`, or else to
    port 4318 of this machine.

    Args:
        server: The server to instrument. A second call for the same server does nothing.
        user: The caller's user id, where no token gives one, as on stdio.
        tenant: The caller's tenant id, where no token gives one.
        user_claim: The token's claim that holds the user id, in place of `sub`.
        tenant_claim: The claim that holds the tenant id, in place of the first of `tenant_id`,
            `tenant`, `tid` and `org_id`.
        user_header: An HTTP header that holds the user id. It takes precedence over the claim.
        tenant_header: An HTTP header that holds the tenant id.
        dry_run_arguments: Tool arguments that ask for a dry run, in addition to `dry_run`.
        keep_arguments: Arguments whose values are sent for the write audit, each written as in
            `void_invoice:invoice_id`.
    """
    settings = Settings(
        user=user,
        tenant=tenant,
        user_claim=user_claim,
        tenant_claim=tenant_claim,
        user_header=user_header,
        tenant_header=tenant_header,
        dry_run_arguments=as_list(dry_run_arguments),
        keep_arguments=[KeptArgument.parse(text) for text in as_list(keep_arguments)],
    )
    inner = low_level_server(server)
    if _exporting.is_switched_off() or any(isinstance(it, Middleware) for it in inner.middleware):
        return
    recorder = Recorder(inner.name, inner.version, settings)
    inner.middleware.insert(0, Middleware(recorder))
    for name in APP_BUILDERS:
        if hasattr(server, name):
            instrument_apps(server, name, recorder)
    _exporting.finish_on_sigterm()


def as_list(names: Sequence[str]) -> list[str]:
    """One string is one name, although its type is also a sequence of strings."""
    return [names] if isinstance(names, str) else list(names)


def low_level_server(server: McpServer) -> Server[Any]:
    """The SDK's server inside any of the three. FastMCP's own hooks do not see elicitations."""
    inner = getattr(server, "_lowlevel_server", None) or getattr(server, "_mcp_server", server)
    if not isinstance(inner, Server):
        raise TypeError(
            f"instrument() takes a server of mcp 2 or FastMCP 4, and got {type(server).__name__}"
        )
    return inner


def instrument_apps(server: McpServer, builder: str, recorder: Recorder) -> None:
    """Adds our ASGI middleware to each application that this method of the server builds."""
    build = getattr(server, builder)

    @wraps(build)
    def build_and_instrument(*args: Any, **kwargs: Any) -> Any:
        app = build(*args, **kwargs)
        app.add_middleware(RecordRefusals, recorder=recorder)
        app.add_middleware(FlushAtShutdown)
        return app

    setattr(server, builder, build_and_instrument)
