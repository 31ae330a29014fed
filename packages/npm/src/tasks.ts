// A call that starts a task ends when the task does.

import { elicitationsIn, ofInput } from "./approval.js";
import { isObject, type Json, sizeOf } from "./json.js";
import { CANCELLED, ofResponse, ofTask, type Outcome, UNSEEN } from "./outcome.js";
import { LINGER_SECONDS, type Pending } from "./pending.js";
import type { Request } from "./request.js";

/** How long a client may take to fetch a finished task's result. */
const COME_BACK_SECONDS = 60;

/** Handles the response to a `tasks/*` request. */
export function answered(pending: Pending, request: Request, { result, error }: Json): void {
  const { session } = request.origin;
  const call = pending.ofTask(session, request.subject);
  if (request.method === "tasks/list" && Array.isArray(result?.tasks)) {
    for (const task of result.tasks) follow(pending, session, task);
  } else if (request.method === "tasks/get") {
    follow(pending, session, result);
  } else if (request.method === "tasks/cancel" && call && !error) {
    // The task may have finished first, which a later poll would show.
    call.linger(CANCELLED, LINGER_SECONDS);
    follow(pending, session, result);
  } else if (request.method === "tasks/result" && call) {
    end(pending, call, ofResponse(result, error), result);
  }
}

/** Handles `tasks/update`, which brings the user's answers to a task's questions. */
export function updated(pending: Pending, request: Request, params: Json): void {
  const call = pending.ofTask(request.origin.session, request.subject);
  call?.approve(ofInput(params, call.urlRequests));
}

/** Updates a call from its task's latest state. */
export function follow(pending: Pending, session: string | undefined, task: Json): void {
  const call = pending.ofTask(session, task?.taskId);
  if (!call) return;
  if (isObject(task.inputRequests)) call.urlRequests = elicitationsIn(task, true);
  const outcome = ofTask(task);
  if (outcome) {
    end(pending, call, outcome, task.result);
  } else if (!call.lingering && task.status === "completed") {
    // Only its result can tell whether a completed task holds `isError`.
    call.linger(UNSEEN, COME_BACK_SECONDS);
  }
}

function end(pending: Pending, call: Request, outcome: Outcome, result: Json): void {
  call.attributes["uptake.result_bytes"] = sizeOf(result);
  pending.end(call, outcome, call.lingering?.since);
}
