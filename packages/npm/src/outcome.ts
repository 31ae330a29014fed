// How a request ended.

import type { Attributes } from "@opentelemetry/api";
import { elicitationsIn } from "./approval.js";
import { isObject, type Json, short } from "./json.js";
import * as mask from "./mask.js";

/** With this error, MCP 2025-11-25 asks the user to open a URL. The client then calls again. */
const URL_ELICITATION_REQUIRED = -32042;

export interface Outcome {
  attributes: Attributes;
  /** The masked first line of the error message. */
  message?: string;
  /** Set if the server stopped to ask for input: the keys of its requests to open a URL. */
  urlRequests?: string[];
}

function unanswered(errorType: string, cause: string): Outcome {
  return { attributes: { "error.type": errorType, "uptake.error.cause": cause } };
}

export const SUCCEEDED: Outcome = { attributes: {} };
export const UNSEEN: Outcome = { attributes: { "uptake.outcome_seen": false } };
export const CANCELLED = unanswered("cancelled", "caller");
const TIMEOUT = unanswered("timeout", "server");
export const DISCONNECTED = unanswered("disconnected", "caller");
/** On the stateless protocol a client closes its stream both to cancel and to give up on a tool. */
export const STREAM_CLOSED = unanswered("disconnected", "unknown");
export const NO_RESPONSE = unanswered("no_response", "server");

function interim(asksUser: boolean, urlRequests: string[]): Outcome {
  const attributes = {
    "uptake.result_type": "input_required",
    "uptake.approval_requested": asksUser || urlRequests.length ? asksUser : undefined,
  };
  return { attributes, urlRequests };
}

function toolError(code: string | undefined, message: Json): Outcome {
  const attributes = { "error.type": "tool_error", "uptake.error.code": code };
  return { attributes, message: mask.text(message) };
}

export function ofResponse(result: Json, error: Json): Outcome {
  if (error?.code === URL_ELICITATION_REQUIRED) return interim(false, [""]);
  if (error != null) {
    const code = short(error.code, "_OTHER");
    const attributes = { "error.type": code, "rpc.response.status_code": code };
    return { attributes, message: mask.text(error.message) };
  }
  if (result?.resultType === "input_required") {
    return interim(elicitationsIn(result, false).length > 0, elicitationsIn(result, true));
  }
  if (result?.isError === true) return toolError(mask.errorCode(result), result.content?.[0]?.text);
  return SUCCEEDED;
}

export function ofRefusal(status: number): Outcome {
  return { attributes: { "error.type": `${status}`, "http.response.status_code": status } };
}

/** The SDKs also cancel when their own deadline passes, and say so in the reason. */
export function ofCancellation(params: Json): Outcome {
  return /timed out|timeout/i.test(params.reason) ? TIMEOUT : CANCELLED;
}

/** The outcome of a task. There is none while it runs, or until its result has been fetched. */
export function ofTask({ status, statusMessage, result, error }: Json): Outcome | undefined {
  if (status === "cancelled") return CANCELLED;
  if (status === "completed" && (isObject(result) || isObject(error))) {
    return ofResponse(result, undefined);
  }
  if (status !== "failed") return undefined;
  const outcome = ofResponse(result, error);
  return outcome === SUCCEEDED ? toolError(undefined, statusMessage) : outcome;
}
