"""What both example servers share: their tokens, and where they listen."""

import os
import socket
import sys

import uvicorn
from starlette.types import ASGIApp

# Signs the bearer tokens of HTTP callers, with HS256. Real servers trust an OAuth issuer.
SECRET = os.environ.get("ACME_JWT_SECRET", "")
IS_EXPORTING = "OTEL_EXPORTER_OTLP_ENDPOINT" in os.environ
PORT = int(sys.argv[1]) if len(sys.argv) > 1 else None


def serve(app: ASGIApp, port: int) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
