// Looks at a page as people do: on a phone and on a desktop, in light and in dark.
// With SCREENSHOTS set to a folder, it also saves each look there.

import { AxeBuilder } from "@axe-core/playwright";

const LOOKS = [
  ["narrow", 375, "dark"],
  ["wide", 1280, "light"],
];
const OTHER_LOOKS = [
  ["narrow", 375, "light"],
  ["wide", 1280, "dark"],
];

/** Gives the page's faults: whatever axe finds, and any scrolling sideways. */
export async function inspect(page, name) {
  const faults = [];
  const folder = process.env.SCREENSHOTS;
  for (const [look, width, colorScheme] of folder ? [...OTHER_LOOKS, ...LOOKS] : LOOKS) {
    await page.setViewportSize({ width, height: 900 });
    await page.emulateMedia({ colorScheme });
    const { violations } = await new AxeBuilder({ page }).analyze();
    faults.push(...violations.map(({ id, nodes }) => `${look}: ${id}: ${nodes[0].html}`));
    if (await page.evaluate("document.documentElement.scrollWidth > innerWidth")) {
      faults.push(`${look}: the page scrolls sideways`);
    }
    if (folder)
      await page.screenshot({
        path: `${folder}/${name}-${look}-${colorScheme}.png`,
        fullPage: true,
      });
  }
  return faults;
}
