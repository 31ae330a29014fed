"""Middleware that gives an MCP server the spans of `uptake-tap wrap` and `uptake-tap proxy`.

    from uptake_tap import instrument

    server = MCPServer("acme-mcp")
    instrument(server)

It supports `mcp` 2 and FastMCP 4. Only the names listed here are public.
"""

try:
    from ._exporting import flush
    from ._instrument import instrument
    from ._sampler import Sampler
except ImportError as error:
    raise ImportError(
        f"{error}. The middleware needs mcp 2 and the OpenTelemetry SDK: "
        "install the uptake-tap wheel with its extra, as in 'FILE.whl[middleware]'."
    ) from error

__all__ = ["Sampler", "flush", "instrument"]
