"""What listings say of the tools, and what a call's arguments leave in its span."""

from cachetools import LRUCache, TTLCache

from . import _mask
from ._json import Json, compact, digest, get, members, short, utf8
from ._peers import Attributes
from ._settings import Settings

MAX_TOOLS = 10_000
LONGEST_LISTING = 1 << 20
LONGEST_SHAPE = 4096
# How often an unchanged listing is exported. A listing is long, and every session asks for it.
LISTING_EVERY_SECONDS = 3600
HINTS = {
    "readOnlyHint": "uptake.tool.read_only",
    "destructiveHint": "uptake.tool.destructive",
    "idempotentHint": "uptake.tool.idempotent",
    "openWorldHint": "uptake.tool.open_world",
}
# The members of a tool that the listing's hash covers.
SURFACE = ("name", "description", "inputSchema", "outputSchema")


class Tools:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.known: LRUCache[str, Json] = LRUCache(MAX_TOOLS)
        # By the cursor of the next page, the tools of the pages before it.
        self.pages: LRUCache[str, list[Json]] = LRUCache(16)
        self.sent: TTLCache[str, bool] = TTLCache(256, LISTING_EVERY_SECONDS)

    def remember(self, result: Json) -> list[Json] | None:
        """Remembers the tools on one page of `tools/list`, and returns them."""
        page = get(result, "tools")
        if not isinstance(page, list):
            return None
        for tool in page:
            if (name := short(get(tool, "name"))) is not None:
                self.known[name] = tool
        return page

    def describe_listing(self, cursor: str | None, result: Json) -> Attributes:
        """Takes one page of `tools/list`. The last page's span describes the whole list."""
        page = self.remember(result)
        earlier = [] if cursor is None else self.pages.get(cursor)
        if page is None or earlier is None:
            return {}
        tools = sorted(earlier + page, key=lambda tool: str(get(tool, "name")))
        listing = utf8(compact({"tools": tools}))
        if len(listing) > LONGEST_LISTING:
            return {}
        if next_cursor := short(get(result, "nextCursor")):
            self.pages[next_cursor] = tools
            return {}

        surface = [[get(tool, member) for member in SURFACE] for tool in tools]
        attributes: Attributes = {
            "uptake.tools.hash": digest(compact(surface, sort_keys=True)),
            "uptake.tools.count": len(tools),
            "uptake.tools.bytes": len(listing),
        }
        if (whole := digest(listing.decode())) not in self.sent:
            self.sent[whole] = True
            attributes["uptake.tools.listing"] = listing.decode()
        return attributes

    def describe_call(self, params: Json) -> Attributes:
        name, arguments = get(params, "name"), get(params, "arguments")
        arguments = {} if arguments is None else arguments
        tool = self.known.get(short(name) or "")
        shape = compact(_mask.shape(arguments), sort_keys=True)
        is_long = len(utf8(shape)) > LONGEST_SHAPE
        kept = (rule for rule in self.settings.keep_arguments if rule.tool == name)
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": short(name),
            "gen_ai.tool.call.arguments": '"<object>"' if is_long else shape,
            "uptake.arguments_hash": self.settings.hash(compact(arguments, sort_keys=True)),
            **{f"uptake.kept.{rule.path}": rule.value_in(arguments) for rule in kept},
            **describe_tool(tool),
            **self.describe_dry_run(arguments, get(tool, "inputSchema", "properties")),
        }

    def describe_dry_run(self, arguments: Json, declared: Json) -> Attributes:
        """A tool that does not declare the dry-run argument ignores it, and really writes."""
        if not isinstance(arguments, dict):
            return {}
        if isinstance(declared, dict):
            names = filter(self.settings.is_dry_run_name, declared)
            flags = (arguments.get(name, get(declared, name, "default")) is True for name in names)
            return {"uptake.dry_run": max(flags, default=None)}
        for name in filter(self.settings.is_dry_run_name, arguments):
            is_dry_run = arguments[name] is True
            return {"uptake.dry_run": is_dry_run, "uptake.dry_run_unconfirmed": is_dry_run or None}
        return {}


def describe_tool(tool: Json) -> Attributes:
    hints = {name: get(tool, "annotations", hint) for hint, name in HINTS.items()}
    meta = get(tool, "_meta")
    ui = members(get(meta, "ui"))
    return {
        **{name: hint for name, hint in hints.items() if isinstance(hint, bool)},
        "uptake.tool.ui_resource": short(ui.get("resourceUri"), get(meta, "ui/resourceUri")),
        "uptake.tool.app_only": ui["visibility"] == ["app"] if "visibility" in ui else None,
    }
