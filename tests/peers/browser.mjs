// Chromium, following the JSON script in its argument. It prints the page after each `read`.

import { launch } from "./chromium.mjs";

const browser = await launch();
const seen = [];
let page;
const click = (name) => page.locator("a, button", { hasText: name }).first().click();
const steps = {
  // In a new profile, with no cookies.
  async open(url) {
    await page?.context().close();
    const context = await browser.newContext({ ignoreHTTPSErrors: true });
    context.setDefaultTimeout(90_000);
    page = await context.newPage();
    await page.goto(url);
  },
  async new_tab(url) {
    page = await page.context().newPage();
    await page.goto(url);
  },
  tab(index) {
    page = page.context().pages()[index];
  },
  press: (key) => Promise.all([page.waitForEvent("load"), page.keyboard.press(key)]),
  go: (url) => page.goto(url),
  click,
  fill: (label, text) => page.getByLabel(label).first().fill(text),
  async sign_in(name) {
    await click("company account");
    await steps.log_in(name);
  },
  // At the provider.
  async log_in(name) {
    await page.fill("[name=login]", name);
    await page.fill("[name=password]", "any");
    await click("Sign-in");
    await page.locator("button:has-text('Continue'), .brand").first().waitFor();
    if (!(await page.locator(".brand").count())) await click("Continue");
    await page.waitForSelector(".brand");
  },
  async read_cookies() {
    seen.push(JSON.stringify(await page.context().cookies()));
  },
  async read() {
    await page.waitForLoadState();
    seen.push(`${page.url()}\n${await page.innerText("body")}`);
  },
};
for (const [step, ...values] of JSON.parse(process.argv[2])) {
  await steps[step](...values);
}
await browser.close();
console.log(JSON.stringify(seen));
