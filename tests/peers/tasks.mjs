// Does what a new user would on the dashboard, and prints the tasks that failed.
// Its argument has the URL of a project with the calls of `dashboard_tasks.rs`, a busy one and an empty one.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { launch } from "./chromium.mjs";
import { inspect } from "./inspect.mjs";

const { project, busy, empty, trace } = JSON.parse(process.argv[2]);
const browser = await launch();
const seen = { done: 0, failed: [] };
let page;

/** Runs one task in a window of its own, which starts at this path of the project. */
async function task(name, path, steps, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options });
  page = await context.newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => seen.failed.push(`${name}: ${error.message}`));
  try {
    await page.goto(project + path);
    await steps();
    seen.done += 1;
  } catch (error) {
    seen.failed.push(`${name}: ${error.message}`);
  }
  await context.close();
}

const phone = { viewport: { width: 390, height: 800 } };
const text = (selector = "main") => page.locator(selector).first().innerText();
const texts = (selector) => page.locator(selector).allInnerTexts();
const query = () => Object.fromEntries(new URL(page.url()).searchParams);
const overflows = () => page.evaluate("document.documentElement.scrollWidth > innerWidth");

/** Does something that opens another page, and waits for that. */
async function leave(action) {
  await Promise.all([page.waitForEvent("load"), action()]);
}
const follow = (selector) => leave(() => page.locator(selector).first().click());
const tab = (name) => follow(`.tabs a:text-is("${name}")`);

async function filter(values) {
  if (!(await page.isVisible(".filter form"))) await page.click(".filter > summary");
  for (const [name, value] of Object.entries(values))
    await page.fill(`.filter [name=${name}]`, value);
  await follow("button:text-is('Apply')");
}

async function search(id) {
  await page.fill("[role=search] [name=q]", id);
  await follow("button:text-is('Search')");
}

async function run(sql) {
  await page.fill("#q", sql);
  await follow("button:text-is('Run')");
}

async function download(selector) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.click(selector)]);
  return { name: file.suggestedFilename(), text: readFileSync(await file.path(), "utf8") };
}

await task("the overview says who drove growth", "", async () => {
  assert.match(await text(".answer"), /up .* on the previous period.*of Zed, with 560 more calls/);
  assert.match(await text("#clients .foot"), /against 6 Mar 2026 – 2 Apr 2026/);
  assert.deepEqual(await texts("#clients .change:is(.better, .worse) > span:first-child"), [
    "+560",
  ]);
  // The loop adds more calls than Zed does, but all on one day.
  assert.match(await text("#clients tr:has-text('looper') .change"), /\+700/);
  assert.doesNotMatch(await text(".figures"), /same as|0\.0\d%/);
});

await task("a chart is read and selected by keyboard", "", async () => {
  const chart = page.locator("#calls_over_time .chart");
  assert.deepEqual(await chart.locator(".release text").allTextContents(), ["2.0.0"]);
  assert.equal(await page.locator("#error_rate_over_time .line.bad").count(), 1);
  assert.equal(await chart.locator(".line.earlier").count(), 1);
  assert.equal(await chart.locator(".x text").count(), 7);
  await chart.focus();
  await page.keyboard.press("Home");
  assert.match(await text("#calls_over_time .readout"), /3 Apr 2026.*Calls: 50.*6 Mar 2026: 30/s);
  for (const key of ["Shift+ArrowRight", "Shift+ArrowRight"]) await page.keyboard.press(key);
  await leave(() => page.keyboard.press("Enter"));
  assert.deepEqual(query(), { from: "2026-04-03", to: "2026-04-06" });
});

await task("a drag selects a range, and a click a day that carries on", "/clients", async () => {
  const bars = page.locator("#mix_over_time .period .hover");
  await bars.nth(1).hover({ position: { x: 2, y: 2 } });
  assert.match(await text("#mix_over_time .readout"), /4 Apr 2026.*Zed: 30/s);
  await page.mouse.down();
  await bars.nth(7).hover({ position: { x: 2, y: 2 }, force: true });
  await leave(() => page.mouse.up());
  assert.deepEqual(query(), { from: "2026-04-04", to: "2026-04-11" });
  await follow("#mix_over_time .period");
  await tab("Errors");
  assert.match(await text(".toolbar"), /4 Apr 2026 – 4 Apr 2026/);
});

await task("a link has fixed dates", "/tools?client=Zed", async () => {
  await follow("text=Link with fixed dates");
  assert.deepEqual(query(), { client: "Zed", from: "2026-04-03", to: "2026-05-01" });
});

await task("a loop folds under a time axis", "/session?session=stuck", async () => {
  assert.equal(await page.locator("#timeline tbody tr").count(), 2);
  assert.deepEqual(await page.locator(".axis text").allTextContents(), [
    "0 min",
    "5 min",
    "10 min",
  ]);
  assert.deepEqual(await inspect(page, "Loop"), []);
  await follow("text=699 more of this step");
  assert.match(await text("#timeline .foot"), /2–201 of 700/);
});

await task(
  "long names can be told apart on a phone",
  "/tools",
  async () => {
    const names = page.locator("#tools td:has-text('github_list_pull_request_')");
    const areCut = await names.evaluateAll((all) =>
      all.map((it) => it.scrollWidth > it.clientWidth),
    );
    assert.deepEqual([areCut, await overflows()], [[false, false], false]);
    await page.click(".menu");
    await tab("Readiness");
    const report = await download("text=Download the report");
    await page.goto("about:blank");
    await page.setContent(report.text);
    assert.equal(await overflows(), false);
  },
  phone,
);

await task("the Tools tab leaves a tool", "/tool?tool=get", async () => {
  await tab("Tools");
  assert.ok((await texts("#tools tbody tr")).length > 3);
  assert.match(await text("#unused"), /never_used/);
  await filter({ tool: "get" });
  assert.doesNotMatch(await text(), /Every known tool was called/);
});

await task(
  "a wrong filter gives the page or a message in the form",
  "/tool?tool=get&fbclid=1",
  async () => {
    assert.equal(await text("h1"), "get");
    await filter({ tool: "" });
    assert.equal(await text("h1"), "Tools");
    await filter({ from: "2026-04-10T00:00", to: "2026-04-05T00:00" });
    assert.match(await text(".filter [role=alert]"), /ends before it starts/);
    assert.deepEqual(await inspect(page, "Refusal"), []);
    await filter({ to: "2026-04-12T00:00" });
    assert.match(await text(".toolbar"), /10 Apr 2026 – 11 Apr 2026/);
  },
);

await task("a misspelt tenant gets a suggestion", "/adoption", async () => {
  for (const tenant of ["Tenant-2", "tenant-2 "]) {
    await filter({ tenant });
    assert.doesNotMatch(await text(), /tenant\.id/);
    await follow(".correction a");
    assert.deepEqual(await texts(".chips a"), ["tenant: tenant-2"]);
  }
});

await task("the filter suggests values, and closes", "", async () => {
  await page.click(".filter > summary");
  for (const [name, typed, value] of [
    ["caller", "USER-1", "user-1"],
    ["status", "", "ok"],
    ["server_version", "2", "2.0.0"],
  ]) {
    await page.fill(`[name=${name}]`, typed);
    await page.waitForSelector(`#values-of-${name} [value="${value}"]`, { state: "attached" });
  }
  await page.keyboard.press("Escape");
  assert.deepEqual([await page.isVisible(".filter form"), await text(":focus")], [false, "Filter"]);
  await page.keyboard.press("Enter");
  await page.focus("button:text-is('Apply')");
  await page.keyboard.press("Tab");
  assert.equal(await page.isVisible(".filter form"), false);
});

await task(
  "pages work without the script",
  "",
  async () => {
    await page.click(".menu");
    await tab("Clients");
    await filter({ server_version: "2.0.0" });
    assert.deepEqual(await texts(".chips a"), ["server version: 2.0.0"]);
    assert.match(await page.locator(".period title").last().textContent(), /Zed: 30/);
  },
  { ...phone, javaScriptEnabled: false },
);

await task("the search finds ids as people have them", "/sessions", async () => {
  for (const id of ["REQ-ELSEWHERE", trace.slice(0, 8)]) {
    await search(id);
    assert.match(await text("#found"), /their_tool/);
  }
  await follow("#found a:text-is('shared')");
  assert.deepEqual(await texts("#timeline tbody td:first-child"), ["their_tool"]);
  await tab("Sessions");
  await search("Req-Refused");
  assert.match(await text("#spans"), /POST \/mcp.*401/s);
});

await task("one caller's writes lead to their sessions", "/writes", async () => {
  await follow("#audit_log a:text-is('user-1')");
  assert.deepEqual(await texts(".chips a"), ["caller: user-1"]);
  assert.doesNotMatch(await text("#audit_log"), /user-2/);
  await follow("#audit_log a[href*='/session?']");
  assert.match(await text("#callers"), /user-1/);
});

await task(
  "a file is named for its customer and opens in Excel",
  "/writes?tenant=tenant-1",
  async () => {
    const file = await download("#audit_log a:text-is('CSV')");
    assert.equal(file.name, "default-writes-audit_log-tenant-1-2026-04-03-to-2026-04-30.csv");
    assert.match(file.text, /^\uFEFFtime \(Asia\/Tokyo\),.*\n2026-04-30 21:00:00,put,.*,invoice: /);
    assert.doesNotMatch(file.text, /[{}]/);
  },
);

await task("a gateway's log is explained, filtered and deleted", "/gateway?run=lost", async () => {
  assert.match(await text(".lead"), /21:00:00 to .* Asia\/Tokyo/);
  assert.doesNotMatch(await text(), /UTC/);
  assert.match(await text("#summary"), /never reached the server/);
  await follow("#summary tr:has-text('Gateway only') a");
  assert.deepEqual([(await texts("#rows tbody tr")).length, await texts("#rows tbody a")], [1, []]);
  assert.match((await download("text=All rows as CSV")).text, /2026-04-29 21:00:00,/);
  await page.click("text=Delete this run");
  await follow("button:text-is('Delete lost')");
  assert.match(await text("#runs"), /No run is saved/);
});

await task("SQL has plain words, and takes a long list", "/sql", async () => {
  assert.doesNotMatch(await text("#schema"), /utf8/i);
  await run("SELECT sum(tool) FROM calls");
  assert.match(await text("[role=alert]"), /^there is no function sum\(text\);[^\n]*$/);
  const ids = Array.from({ length: 2000 }, (_, number) => `'${String(number).padStart(36, "0")}'`);
  await run(`SELECT count(*) AS n FROM calls WHERE session_id IN (${ids}, 'stuck')`);
  assert.equal(await text("#result td"), "700");
  assert.equal((await download("text=Download the result")).text, "\uFEFFn\n700\n");
});

await task("readiness has its own window, and names", "/readiness?to=2026-04-30", async () => {
  assert.equal(await page.locator(".ranges").count(), 0);
  assert.match(await text(".gate"), /window: 2026-04-02 to 2026-04-29/);
  assert.ok((await texts("#checks td:first-child > span")).includes("Error rate"));
  assert.doesNotMatch(await text(".gate"), /read_only|error_rate/);
});

await task(
  "advice promises only what it gives, and goes once followed",
  "/quality?server=bare&to=2026-03-03",
  async () => {
    const [first, second] = await texts("#fixes tbody tr");
    assert.match(first, /uptake wrap/);
    assert.doesNotMatch(first, /user_id|tenant_id/);
    assert.match(second, /user_id, tenant_id.*--user and --tenant/);
    await follow(".ranges a:text-is('All')");
    assert.doesNotMatch(await text("#fixes"), /launch the server|user_id/);
  },
);

await task("a token with a long name can be revoked", "/settings", async () => {
  await page.fill("[name=name]", "W".repeat(100));
  await follow("button:has-text('Create')");
  for (const width of [1000, 390]) {
    await page.setViewportSize({ width, height: 800 });
    const button = await page.locator("button:text-is('Revoke')").boundingBox();
    assert.ok(button.x + button.width < width - 16);
  }
});

await task("a busy server's findings follow its overview", "", async () => {
  await page.goto(busy);
  await page.waitForSelector("#findings .finding:has-text('calls failed (')");
  assert.equal(await page.locator(".deferred").count(), 0);
});

await task("the first page has a command to copy", "", async () => {
  await page.goto(empty);
  seen.command = await text("pre:has-text('uptake import')");
});

await browser.close();
console.log(JSON.stringify(seen));
