// The requests whose spans have not ended, and the waits that end them.

import { type Json, short } from "./json.js";
import { DISCONNECTED, NO_RESPONSE, type Outcome, UNSEEN } from "./outcome.js";
import type { Request } from "./request.js";

export const MAX_PENDING = 20_000;
/** How long to wait for a late message after a cancellation. */
export const LINGER_SECONDS = 5;
const LONGEST_REQUEST_MS = 24 * 3_600_000;

function taskKey(session: string | undefined, task: Json): string {
  return JSON.stringify([session, short(task)]);
}

export class Pending {
  /** In order of arrival. */
  private readonly requests = new Set<Request>();
  private readonly byTask = new Map<string, Request>();

  add(request: Request): void {
    this.requests.add(request);
    const [oldest] = this.requests;
    if (this.requests.size > MAX_PENDING) this.stopWaiting(oldest, UNSEEN);
  }

  /** Ties a call to a task, whose outcome becomes the call's. */
  handToTask(request: Request, task: string): void {
    request.task = task;
    request.attributes["uptake.task.id"] = task;
    if (this.requests.has(request)) this.byTask.set(taskKey(request.origin.session, task), request);
  }

  ofTask(session: string | undefined, task: Json): Request | undefined {
    return this.byTask.get(taskKey(session, task));
  }

  /** The requests with this id that the client still waits for. */
  withId(id: Json): Request[] {
    const isAwaited = (it: Request): boolean => it.id === short(id) && !it.task && !it.lingering;
    return [...this.requests].filter(isAwaited);
  }

  end(request: Request, outcome: Outcome, end = performance.now(), isAccepted = true): void {
    if (!this.requests.delete(request)) return;
    const { session } = request.origin;
    if (request.task && this.ofTask(session, request.task) === request) {
      this.byTask.delete(taskKey(session, request.task));
    }
    if (request.openQuestions) request.approve("timeout");
    request.endSpan(outcome, end, isAccepted);
  }

  /** Ends the requests that have waited long enough. */
  tick(): void {
    const now = performance.now();
    for (const request of this.requests) {
      const deadline = request.lingering?.until ?? request.start + LONGEST_REQUEST_MS;
      if (now >= deadline) this.stopWaiting(request, UNSEEN);
    }
  }

  /** Ends every request, because the process is exiting. A task may go on elsewhere. */
  finish(hasStdioClientLeft: boolean): void {
    for (const request of this.requests) {
      const outcome = hasStdioClientLeft && !request.origin.isHttp ? DISCONNECTED : NO_RESPONSE;
      this.stopWaiting(request, request.task ? UNSEEN : outcome);
    }
  }

  /** Ends a request with the outcome that it was lingering with, if it has one. */
  stopWaiting(request: Request, otherwise: Outcome): void {
    this.end(request, request.lingering?.outcome ?? otherwise, request.lingering?.since);
  }
}
