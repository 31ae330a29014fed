"""Records the requests that get an HTTP error, such as 401, before they reach a handler."""

import json
import time

import anyio
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from . import _exporting, _origin
from ._exporting import guarded
from ._json import Json
from ._recorder import Recorder

SCOPE_KEY = "uptake_tap.exchange"
LONGEST_BODY = 1 << 20
# How long a refusal is held back, to read what was refused.
READ_SECONDS = 1


class Exchange:
    """One HTTP request, with a copy of the start of its body."""

    def __init__(self, receive: Receive) -> None:
        self.receive_from_client = receive
        self.start = time.time_ns()
        self.body = bytearray()
        self.is_read = False
        # Whether a span has been started for it.
        self.is_handled = False

    async def receive(self) -> Message:
        message = await self.receive_from_client()
        if not self.is_read:
            self.body += message.get("body", b"")
            self.is_read = not message.get("more_body") or len(self.body) > LONGEST_BODY
        return message

    async def messages(self) -> list[Json]:
        """Reads what the server left unread, and returns the JSON-RPC messages."""
        with anyio.move_on_after(READ_SECONDS):
            while not self.is_read:
                await self.receive()
        try:
            parsed = json.loads(self.body)
        except (ValueError, RecursionError):
            return []
        return parsed if isinstance(parsed, list) else [parsed]


def mark_as_handled(scope: Scope) -> None:
    if exchange := scope.get(SCOPE_KEY):
        exchange.is_handled = True
        exchange.body.clear()


class RecordRefusals:
    """ASGI middleware, which runs before the server's authentication."""

    def __init__(self, app: ASGIApp, recorder: Recorder) -> None:
        self.app = app
        self.recorder = recorder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST" or SCOPE_KEY in scope:
            return await self.app(scope, receive, send)
        exchange = scope[SCOPE_KEY] = Exchange(receive)
        has_responded = False

        async def send_and_record(message: Message) -> None:
            nonlocal has_responded
            if message["type"] == "http.response.start":
                has_responded = True
                await self.record(scope, exchange, message["status"])
            await send(message)

        try:
            await self.app(scope, exchange.receive, send_and_record)
        except Exception:
            if not has_responded:
                await self.record(scope, exchange, 500)
            raise

    async def record(self, scope: Scope, exchange: Exchange, status: int) -> None:
        if status < 400 or exchange.is_handled:
            return
        with guarded():
            _exporting.start(self.recorder.name)
            origin = _origin.of_http(HTTPConnection(scope), self.recorder.settings)
            for message in await exchange.messages():
                self.recorder.refuse(origin, message, status, exchange.start)
