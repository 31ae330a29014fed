// The sampler that keeps Uptake's counts right.

import * as otel from "@opentelemetry/api";
import {
  type Sampler as SdkSampler,
  SamplingDecision,
  type SamplingResult,
} from "@opentelemetry/sdk-trace-node";

/** A trace's randomness is a number below this. */
const WHOLE = 2 ** 56;
const RANDOMNESS = /^rv:[0-9a-f]{14}$/;

/**
 * Records every span, whatever the client sampled, because Uptake's figures count spans. If
 * `OTEL_TRACES_SAMPLER` sets a ratio, it states that ratio in `tracestate`, so that counts can be
 * weighted. Give it to your own tracer provider, if you have one.
 */
export class Sampler implements SdkSampler {
  private readonly followsParent: boolean;
  /** A trace is kept if its randomness is at least this. */
  private readonly threshold: bigint;

  constructor() {
    const name = (process.env.OTEL_TRACES_SAMPLER ?? "").trim().toLowerCase();
    this.followsParent = name.startsWith("parentbased_");
    let ratio = name.endsWith("always_off") ? 0 : 1;
    if (name.endsWith("traceidratio")) ratio = statedRatio();
    this.threshold = BigInt(WHOLE) - BigInt(Math.trunc(ratio * WHOLE));
  }

  shouldSample(context: otel.Context, traceId: string): SamplingResult {
    const parent = otel.trace.getSpanContext(context);
    const state = parent?.traceState ?? otel.createTraceState();
    if (this.followsParent && parent && otel.isSpanContextValid(parent)) {
      return decide(Boolean(parent.traceFlags & otel.TraceFlags.SAMPLED), state);
    }
    // Replace the client's threshold, so that it is not mistaken for this one.
    const entries = (state.get("ot") ?? "").split(";").filter((it) => it && !it.startsWith("th:"));
    const digits = this.threshold.toString(16).padStart(14, "0").replace(/0+$/, "") || "0";
    // A trace that states its randomness must be sampled by that, as its other spans are.
    const randomness = (entries.find((it) => RANDOMNESS.test(it)) ?? traceId).slice(-14);
    const isSampled = BigInt(`0x${randomness}`) >= this.threshold;
    return decide(isSampled, state.set("ot", [`th:${digits}`, ...entries].join(";")));
  }

  toString(): string {
    return "UptakeSampler";
  }
}

function decide(isSampled: boolean, traceState: otel.TraceState): SamplingResult {
  const { RECORD_AND_SAMPLED, NOT_RECORD } = SamplingDecision;
  return { decision: isSampled ? RECORD_AND_SAMPLED : NOT_RECORD, traceState };
}

/** The ratio in `OTEL_TRACES_SAMPLER_ARG`. OpenTelemetry says that an invalid one means 1. */
function statedRatio(): number {
  const ratio = Number(process.env.OTEL_TRACES_SAMPLER_ARG?.trim() || 1);
  return ratio >= 0 && ratio <= 1 ? ratio : 1;
}
