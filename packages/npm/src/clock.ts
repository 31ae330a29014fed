// Turns readings of `performance.now()` into the times of spans.
//
// OpenTelemetry's SDK starts each span at `Date.now()`, which has whole milliseconds. A request's
// span must do the same, or it would not line up with its children. But two requests that arrive
// within one millisecond could then swap places, so the later one is moved to just after the other.

const STEP_MS = 0.001;
/** A start that is further behind the latest one means that the system's clock was set back. */
const MAX_MOVE_MS = 50;

let latest = { reading: 0, time: 0 };

/** The time of a request's start, in milliseconds since 1970, given its reading. */
export function startTimeOf(reading: number): number {
  const time = Date.now() - (performance.now() - reading);
  // A refused request gets its span only at its end, after those of later requests.
  if (reading < latest.reading) return time;
  const move = latest.time + STEP_MS - time;
  latest = { reading, time: move > 0 && move < MAX_MOVE_MS ? time + move : time };
  return latest.time;
}
