// What listings say of the tools, and what a call's arguments leave in its span.

import type { Attributes } from "@opentelemetry/api";
import { LRUCache } from "lru-cache";
import { byCodePoint, canonical, digest, isObject, type Json, short } from "./json.js";
import { shape } from "./mask.js";
import type { Settings } from "./settings.js";

const MAX_TOOLS = 10_000;
const LONGEST_LISTING = 1 << 20;
const LONGEST_SHAPE = 4096;
/** How often an unchanged listing is exported. A listing is long, and every session asks for it. */
const LISTING_EVERY_MS = 3_600_000;
const HINTS = {
  readOnlyHint: "uptake.tool.read_only",
  destructiveHint: "uptake.tool.destructive",
  idempotentHint: "uptake.tool.idempotent",
  openWorldHint: "uptake.tool.open_world",
};
/** The members of a tool that the listing's hash covers. */
const SURFACE = ["name", "description", "inputSchema", "outputSchema"];

export class Tools {
  private readonly known = new LRUCache<string, Json>({ max: MAX_TOOLS });
  /** By the cursor of the next page, the tools of the pages before it. */
  private readonly pages = new LRUCache<string, Json[]>({ max: 16 });
  private readonly sent = new LRUCache<string, true>({ max: 256, ttl: LISTING_EVERY_MS });

  /** Takes one page of `tools/list`. The last page's span describes the whole list. */
  describeListing(cursor: string | undefined, result: Json): Attributes {
    if (!Array.isArray(result?.tools)) return {};
    // The copy is what the client gets, and the server cannot change it later.
    const page: Json[] = JSON.parse(JSON.stringify(result.tools));
    for (const tool of page) this.known.set(short(tool?.name) ?? "", tool);
    const earlier = cursor === undefined ? [] : this.pages.get(cursor);
    if (!earlier) return {};
    const byName = (one: Json, other: Json): number =>
      byCodePoint(`${one?.name}`, `${other?.name}`);
    const tools = [...earlier, ...page].toSorted(byName);
    const listing = JSON.stringify({ tools });
    const bytes = Buffer.byteLength(listing);
    if (bytes > LONGEST_LISTING) return {};
    const nextCursor = short(result.nextCursor);
    if (nextCursor) {
      this.pages.set(nextCursor, tools);
      return {};
    }

    const whole = digest(listing);
    const isDue = !this.sent.has(whole);
    if (isDue) this.sent.set(whole, true);
    const surface = tools.map((tool) => SURFACE.map((member) => tool?.[member]));
    return {
      "uptake.tools.hash": digest(canonical(surface)),
      "uptake.tools.count": tools.length,
      "uptake.tools.bytes": bytes,
      "uptake.tools.listing": isDue ? listing : undefined,
    };
  }

  describeCall(params: Json, settings: Settings): Attributes {
    const given = params.arguments ?? {};
    const name = short(params.name);
    const tool = name ? this.known.get(name) : undefined;
    const masked = canonical(shape(given));
    const isLong = Buffer.byteLength(masked) > LONGEST_SHAPE;
    const kept = settings.keptArguments.filter((rule) => rule.tool === params.name);
    return {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.call.arguments": isLong ? '"<object>"' : masked,
      "uptake.arguments_hash": settings.hash(canonical(given)),
      ...Object.fromEntries(kept.map((rule) => [`uptake.kept.${rule.path}`, rule.valueIn(given)])),
      ...describeTool(tool),
      ...describeDryRun(given, tool?.inputSchema?.properties, settings),
    };
  }
}

function describeTool(tool: Json): Attributes {
  const hints = Object.entries(HINTS).map(([hint, name]) => [name, tool?.annotations?.[hint]]);
  const ui = tool?._meta?.ui;
  return {
    ...Object.fromEntries(hints.filter(([, value]) => typeof value === "boolean")),
    "uptake.tool.ui_resource": short(ui?.resourceUri, tool?._meta?.["ui/resourceUri"]),
    "uptake.tool.app_only":
      ui?.visibility === undefined ? undefined : canonical(ui.visibility) === '["app"]',
  };
}

/** A tool that does not declare the dry-run argument ignores it, and really writes. */
function describeDryRun(given: Json, declared: Json, settings: Settings): Attributes {
  if (!isObject(given)) return {};
  const isDeclared = isObject(declared);
  const names = Object.keys(isDeclared ? declared : given).filter((it) =>
    settings.isDryRunName(it),
  );
  if (!names.length) return {};
  if (isDeclared) {
    const valueOf = (name: string): Json => (name in given ? given[name] : declared[name]?.default);
    return { "uptake.dry_run": names.some((name) => valueOf(name) === true) };
  }
  const isDryRun = given[names[0]] === true;
  return { "uptake.dry_run": isDryRun, "uptake.dry_run_unconfirmed": isDryRun || undefined };
}
