"""The official Python client. It follows the JSON script in its argument and prints what it got."""

import asyncio
import json
import os
import sys
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult, ErrorData, Implementation


def transport(script: dict[str, Any]) -> Any:
    if command := script.get("command"):
        return StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
    headers = script.get("headers", {})
    if script["url"].endswith("/sse"):
        return sse_client(script["url"], headers=headers)
    http = httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False)
    return streamable_http_client(script["url"], http_client=http)


async def main(script: dict[str, Any]) -> None:
    answers: list[str] = []

    async def answer(_context: Any, _params: Any) -> ElicitResult | ErrorData:
        action: Any = answers[-1]
        if action == "break":
            return ErrorData(code=-32603, message="the dialog broke")
        return ElicitResult(
            action=action, content={"confirm": True} if action == "accept" else None
        )

    async with Client(
        transport(script),
        client_info=Implementation(name="claude-code", version="2.1.0"),
        mode="auto" if script.get("stateless") else "legacy",
        elicitation_callback=answer,
    ) as client:
        tools = [tool.model_dump(mode="json") for tool in (await client.list_tools()).tools]
        results = []
        for call in script["calls"]:
            answers.append(call.get("answer", "decline"))
            await asyncio.sleep(call.get("pause", 0))
            try:
                result = await client.call_tool(
                    call["tool"],
                    call.get("arguments", {}),
                    read_timeout_seconds=call.get("timeout"),
                    meta=call.get("meta"),
                )
                results.append(
                    {"failed": result.is_error, "result": result.model_dump(mode="json")}
                )
            except MCPError as error:
                results.append({"failed": True, "code": error.error.code})
    print(json.dumps({"tools": tools, "results": results}))


asyncio.run(main(json.loads(sys.argv[1])))
