"""What client and server say about themselves, as span attributes."""

from ._json import Json, get, members, short, utf8

Attributes = dict[str, Json]

META = "io.modelcontextprotocol/"
MAX_CAPABILITIES = 32
CONVERSATION_KEYS = (
    "openai/session",
    "com.anthropic/session",
    "sessionId",
    "vscode.conversationId",
    "gen_ai.conversation.id",
)


def stated_in(method: str, body: Json) -> Attributes:
    """Reads a request's `params` or a response's `result`.

    The details are members of a handshake, or else in `_meta` on the stateless protocol.
    """
    is_handshake = method in ("initialize", "server/discover")

    def stated(name: str) -> Json:
        is_direct = is_handshake and name in members(body)
        return body[name] if is_direct else get(body, "_meta", META + name)

    attributes: Attributes = {}
    for side in ("client", "server"):
        if isinstance(info := stated(f"{side}Info"), dict):
            attributes[f"mcp.{side}.name"] = short(info.get("name"))
            attributes[f"mcp.{side}.version"] = short(info.get("version"))
    if version := short(stated("protocolVersion")):
        attributes["mcp.protocol.version"] = version

    # In a result, `capabilities` are the server's.
    is_greeting = "clientInfo" in members(body) and "capabilities" in body
    declared = body["capabilities"] if is_greeting else stated("clientCapabilities")
    if isinstance(declared, dict):
        every_name = [*declared, *members(declared.get("extensions"))]
        names = [name for name in every_name if name != "extensions" and len(utf8(name)) <= 64]
        names = sorted(utf8(name).decode() for name in names[:MAX_CAPABILITIES])
        attributes["uptake.client.capabilities"] = names
        attributes["uptake.client.ui"] = META + "ui" in names
    return attributes


def conversation(params: Json) -> str | None:
    return short(*(get(params, "_meta", key) for key in CONVERSATION_KEYS))
