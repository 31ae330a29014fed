"""A server on FastMCP: `python fastmcp_server.py [PORT]`, on stdio without a port."""

import anyio
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.auth.providers.jwt import JWTVerifier
from launch import IS_EXPORTING, PORT, SECRET, serve
from mcp_types import (
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitResult,
    InputRequiredResult,
    ToolAnnotations,
)
from uptake_middleware import record, start_exporting

auth = None if PORT is None else JWTVerifier(public_key=SECRET, algorithm="HS256")
server = FastMCP("acme-mcp", version="1.4.0", auth=auth)
# FastMCP's own middleware hooks do not see a tool's questions to the user. The SDK's below do.
server._mcp_server.middleware.append(record)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def acme_get_invoice(invoice_id: str, wait_seconds: float = 0) -> str:
    """Says whether an invoice is paid."""
    await anyio.sleep(wait_seconds)
    if not invoice_id.startswith("INV-"):
        raise ToolError(f"No such invoice: '{invoice_id}'")
    return "paid"


@server.tool(annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True))
async def acme_delete_invoice(
    invoice_id: str, ctx: Context, dry_run: bool = False
) -> str | InputRequiredResult:
    """Deletes an invoice, once the user has agreed."""
    if dry_run:
        return f"would delete {invoice_id}"
    message = f"Delete {invoice_id}?"
    form = {"type": "object", "properties": {"confirm": {"type": "boolean"}}}
    answer = (ctx.input_responses or {}).get("consent")
    if answer is None and ctx.session.can_send_request:
        answer = await ctx.session.elicit_form(message, form, ctx.request_id)
    if not isinstance(answer, ElicitResult):
        question = ElicitRequestFormParams(message=message, requested_schema=form)
        return InputRequiredResult(input_requests={"consent": ElicitRequest(params=question)})
    if answer.action != "accept" or not (answer.content or {}).get("confirm"):
        raise ToolError("The user declined")
    return f"deleted {invoice_id}"


if IS_EXPORTING:
    start_exporting()
if PORT is None:
    server.run(show_banner=False)
else:
    serve(server.http_app(), PORT)
