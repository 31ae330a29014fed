"""Sends the last spans when an HTTP application shuts down."""

import anyio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ._exporting import FLUSH_SECONDS, flush


class FlushAtShutdown:
    """ASGI middleware. A forked worker may die of SIGTERM just after, and run no exit handler."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def flush_and_send(message: Message) -> None:
            if message["type"].startswith("lifespan.shutdown"):
                with anyio.move_on_after(FLUSH_SECONDS):
                    await anyio.to_thread.run_sync(flush, abandon_on_cancel=True)
            await send(message)

        await self.app(scope, receive, flush_and_send if scope["type"] == "lifespan" else send)
