// Approval: the user's answer to an elicitation during a call.

import { isObject, type Json, members } from "./json.js";

/** If one call has several results, the one listed last here wins. */
const APPROVALS = ["unclear", "approved", "timeout", "error", "declined"] as const;
export type Approval = (typeof APPROVALS)[number] | undefined;

/** The names of a form's fields that give consent. The second counts if the first finds none. */
const CONSENT_NAMES = [
  /confirm|approv|proceed/i,
  /accept|allow|consent|value|answer|response|choice|decision|action/i,
];
const REFUSAL = /^(no|false|deny|reject|decline|cancel|abort)$/i;

export function strongest(...approvals: Approval[]): Approval {
  return APPROVALS.findLast((approval) => approvals.includes(approval));
}

/** Whether a submitted form says no. A user can submit a form and leave its box unticked. */
function isRefusal(form: Json): boolean {
  const fields = members(form);
  const saysNo = (value: Json): boolean =>
    typeof value === "string" ? REFUSAL.test(value) : value === false;
  for (const pattern of CONSENT_NAMES) {
    const named = fields.filter(([name]) => pattern.test(name));
    if (named.length) return named.some(([, value]) => saysNo(value));
  }
  return fields.length === 1 && fields[0][1] === false;
}

export function ofAnswer(result: Json): Approval {
  if (typeof result?.action !== "string") return undefined;
  if (result.action === "accept" && !isRefusal(result.content)) return "approved";
  return ["accept", "decline", "cancel"].includes(result.action) ? "declined" : "error";
}

/** Whether an elicitation asks the user to open a URL. Accepting one approves nothing. */
export function opensAUrl(params: Json): boolean {
  return params?.mode === "url";
}

/** The keys of the elicitations in a result or a task that open a URL, or of the others. */
export function elicitationsIn(result: Json, withUrl: boolean): string[] {
  const isWanted = (request: Json): boolean =>
    request?.method === "elicitation/create" && opensAUrl(request.params) === withUrl;
  return members(result.inputRequests).flatMap(([key, request]) => (isWanted(request) ? key : []));
}

/** The approval in the answers of a later round or of `tasks/update`. */
export function ofInput(params: Json, urlRequests: string[]): Approval {
  const answers = members(params.inputResponses).filter(([key]) => !urlRequests.includes(key));
  return strongest(...answers.map(([, answer]) => ofAnswer(answer)));
}

/**
 * Like `ofInput`, for questions that another process asked. Only a form's answer has `content`, so
 * an acceptance without it is unclear.
 */
export function ofUnseenRound(params: Json): Approval {
  const of = ([, answer]: [string, Json]): Approval => {
    const approval = ofAnswer(answer);
    return approval === "approved" && !isObject(answer.content) ? "unclear" : approval;
  };
  return strongest(...members(params.inputResponses).map(of));
}
