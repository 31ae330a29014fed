"""A call that starts a task ends when the task does."""

from . import _approval, _outcome
from ._json import Json, compact, get, short, utf8
from ._outcome import CANCELLED, UNSEEN, Outcome
from ._pending import LINGER_SECONDS, Pending
from ._request import Request

# How long a client may take to fetch a finished task's result.
COME_BACK_SECONDS = 60


def size_of(result: Json) -> int | None:
    return None if result is None else len(utf8(compact(result)))


def answered(pending: Pending, request: Request, result: Json, error: Json) -> None:
    """Handles the response to a `tasks/*` request."""
    session = request.origin.session
    call = pending.by_task.get((session, request.subject))
    if request.method == "tasks/list" and isinstance(tasks := get(result, "tasks"), list):
        for task in tasks:
            follow(pending, session, task)
    elif request.method == "tasks/get":
        follow(pending, session, result)
    elif request.method == "tasks/cancel" and call and error is None:
        # The task may have finished first, which a later poll would show.
        call.linger(CANCELLED, LINGER_SECONDS)
        follow(pending, session, result)
    elif request.method == "tasks/result" and call:
        end(pending, call, _outcome.of_response(result, error), result)


def updated(pending: Pending, request: Request, params: Json) -> None:
    """Handles `tasks/update`, which brings the user's answers to a task's questions."""
    if call := pending.by_task.get((request.origin.session, request.subject)):
        call.approve(_approval.of_input(params, call.url_requests))


def follow(pending: Pending, session: str | None, task: Json) -> None:
    """Updates a call from its task's latest state."""
    call = pending.by_task.get((session, short(get(task, "taskId"))))
    if call is None:
        return
    if isinstance(get(task, "inputRequests"), dict):
        call.url_requests = _approval.elicitations_in(task, True)
    if outcome := _outcome.of_task(task):
        end(pending, call, outcome, get(task, "result"))
    elif call.lingering is None and get(task, "status") == "completed":
        # Only its result can tell whether a completed task holds `isError`.
        call.linger(UNSEEN, COME_BACK_SECONDS)


def end(pending: Pending, call: Request, outcome: Outcome, result: Json) -> None:
    call.attributes["uptake.result_bytes"] = size_of(result)
    pending.end(call, outcome, call.lingering.since if call.lingering else None)
