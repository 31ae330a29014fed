// Clicks through the dashboard at the URL in its argument, and prints each page's heading and faults.

import { readFileSync } from "node:fs";
import { launch } from "./chromium.mjs";
import { inspect } from "./inspect.mjs";

const browser = await launch();
const page = await (await browser.newContext()).newPage();
page.setDefaultTimeout(120_000);
const seen = { headings: [], faults: [] };
const fault = (text) => seen.faults.push(`${page.url()}: ${text}`);
page.on("console", (message) => message.type() === "error" && fault(message.text()));
page.on("pageerror", (error) => fault(error.message));

async function look(name) {
  await page.waitForLoadState();
  seen.headings.push(await page.innerText("h1"));
  (await inspect(page, name)).forEach(fault);
}

async function open(name, link) {
  await page.locator(link).first().click();
  await look(name);
}
const tab = (name) => open(name, `.tabs a:text-is("${name}")`);

async function download(link) {
  const saved = page.waitForEvent("download");
  await page.click(link);
  return readFileSync(await (await saved).path(), "utf8");
}

await page.goto(JSON.parse(process.argv[2]));
await look("Overview");
await tab("Findings");
await tab("Customers");
await tab("Resources and prompts");
await tab("Arguments");
await tab("Tools");
seen.csv = await download("#tools a:text-is('CSV')");
await open("Tool", "#tools a:text-is('demo_get_invoice')");
await page.click(".tabs a:text-is('Clients')");
await open("Clients", ".chips a");
await tab("Adoption");
await open("Tenant", "#tenants tbody a");
await page.click(".tabs a:text-is('Errors')");
await open("Errors", ".chips a");
await open("Calls", "#faults td.number a");
await page.click(".tabs a:text-is('Releases')");
await page.goto(page.url().split("?")[0]);
await look("Releases");
await open("Release", "#versions tbody a");
await tab("Sessions");
await open("Session", "#looping tbody a");
await open("Trace", "#timeline tbody tr:nth-child(3) a");
await tab("Writes");
await tab("Readiness");
seen.report = (await download("text=Download the report")).includes("Rollout readiness report");
await tab("Gateway logs");
// The time is before the demo begins. Near a call, the page would first ask whose log this is.
const log = `time;tool;status\n2020-01-01T12:00:00Z;demo_get_invoice;403\nsoon;demo_get_invoice;200`;
await page.setInputFiles("[name=file]", {
  name: "log.csv",
  mimeType: "",
  buffer: Buffer.from(log),
});
await page.fill("[name=save]", "tour");
await open("Gateway log", "button:text-is('Reconcile')");
seen.customer = (await download("text=customer's file")).includes("demo_get_invoice");
await tab("Data quality");
await page.click(".tabs a:text-is('SQL')");
await open("SQL", "#examples tbody a");

// The filter, by keyboard alone.
await page.goto(JSON.parse(process.argv[2]));
await page.locator(".ranges a").last().focus();
for (const key of ["Tab", "Enter", "Tab", "Tab", "f"]) await page.keyboard.press(key);
await look("Filter");
await Promise.all([page.waitForURL(/audience=/), page.press("[name=tenant]", "Enter")]);
seen.chips = await page.locator(".chips a").allInnerTexts();

await browser.close();
console.log(JSON.stringify(seen));
