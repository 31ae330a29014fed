"""The official Python client: `canary_client.py SESSIONS URL...` has that many sessions with each
server, side by side, and calls every tool once in each."""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def visit(url: str, sessions: int) -> None:
    async with httpx2.AsyncClient(timeout=120, trust_env=False) as http:
        for _ in range(sessions):
            async with Client(
                streamable_http_client(url, http_client=http), mode="legacy"
            ) as client:
                for tool in (await client.list_tools()).tools:
                    await client.call_tool(tool.name, {})


async def main(sessions: str, *urls: str) -> None:
    await asyncio.gather(*(visit(url, int(sessions)) for url in urls))


asyncio.run(main(*sys.argv[1:]))
