// Turns readings of `performance.now()` into the times of spans.
//
// OpenTelemetry's SDK does that with `Date.now()`, once for each span. `Date.now()` has whole
// milliseconds, so two requests that arrive within one millisecond could swap places. Here all
// spans share one origin, which moves only when the system's clock does.

import type { HrTime } from "@opentelemetry/api";

/** How far the system's clock may move away from the origin before the origin follows it. */
const TOLERANCE_MS = 5;

let sharedOrigin = 0;

/**
 * The time at which `performance.now()` was 0, in milliseconds since 1970. It is 1 ms early, so
 * that a span does not start after its children, whose starts the SDK rounds down.
 */
export function clockOrigin(): number {
  // The process may be paused between any two of these readings.
  const [before, now, after] = [performance.now(), Date.now(), performance.now()];
  const isBehind = sharedOrigin + after < now - TOLERANCE_MS;
  const isAhead = sharedOrigin + before > now + TOLERANCE_MS;
  if (isBehind || isAhead) sharedOrigin = now - after;
  return sharedOrigin - 1;
}

/** The time of a reading, as seconds and nanoseconds. One number would lose the last digits. */
export function spanTime(origin: number, reading: number): HrTime {
  const ms = (origin % 1000) + reading;
  return [Math.floor(origin / 1000) + Math.floor(ms / 1000), Math.floor((ms % 1000) * 1e6)];
}
