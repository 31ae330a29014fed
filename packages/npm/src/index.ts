// Middleware that gives an MCP server the spans of `uptake-tap wrap` and `uptake-tap proxy`.
// Only what this file exports is public.

export { flush } from "./exporting.js";
export { instrument } from "./instrument.js";
export { recordRefusals } from "./refusals.js";
export { Sampler } from "./sampler.js";
export type { Options } from "./settings.js";
