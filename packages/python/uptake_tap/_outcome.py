"""How a request ended."""

from dataclasses import dataclass, field

from . import _mask
from ._approval import elicitations_in
from ._json import Json, get, short
from ._peers import Attributes

# With this error, MCP 2025-11-25 asks the user to open a URL. The client then calls again.
URL_ELICITATION_REQUIRED = -32042


@dataclass(frozen=True)
class Outcome:
    attributes: Attributes = field(default_factory=dict)
    # The masked first line of the error message.
    message: str = ""
    # Set if the server stopped to ask for input: the keys of its requests to open a URL.
    url_requests: list[str] | None = None


def unanswered(error_type: str, cause: str) -> Outcome:
    return Outcome({"error.type": error_type, "uptake.error.cause": cause})


SUCCEEDED = Outcome()
UNSEEN = Outcome({"uptake.outcome_seen": False})
CANCELLED = unanswered("cancelled", "caller")
TIMEOUT = unanswered("timeout", "server")
DISCONNECTED = unanswered("disconnected", "caller")
# On the stateless protocol a client closes its stream both to cancel and to give up on a hung tool.
STREAM_CLOSED = unanswered("disconnected", "unknown")
NO_RESPONSE = unanswered("no_response", "server")


def interim(asks_user: bool, url_requests: list[str]) -> Outcome:
    attributes = {
        "uptake.result_type": "input_required",
        "uptake.approval_requested": asks_user if asks_user or url_requests else None,
    }
    return Outcome(attributes, url_requests=url_requests)


def tool_error(code: str | None, message: Json) -> Outcome:
    return Outcome({"error.type": "tool_error", "uptake.error.code": code}, _mask.text(message))


def of_response(result: Json, error: Json) -> Outcome:
    if get(error, "code") == URL_ELICITATION_REQUIRED:
        return interim(False, [""])
    if error is not None:
        code = short(get(error, "code"), "_OTHER")
        attributes = {"error.type": code, "rpc.response.status_code": code}
        return Outcome(attributes, _mask.text(get(error, "message")))
    if get(result, "resultType") == "input_required":
        return interim(bool(elicitations_in(result, False)), elicitations_in(result, True))
    if get(result, "isError") is True:
        return tool_error(_mask.error_code(result), get(result, "content", 0, "text"))
    return SUCCEEDED


def of_refusal(status: int) -> Outcome:
    return Outcome({"error.type": str(status), "http.response.status_code": status})


def of_cancellation(params: Json) -> Outcome:
    """The SDKs also cancel when their own deadline passes, and say so in the reason."""
    reason = str(get(params, "reason")).lower()
    return TIMEOUT if "timed out" in reason or "timeout" in reason else CANCELLED


def of_task(task: Json) -> Outcome | None:
    """The outcome of a task. `None` while it runs, or while its result has not been fetched."""
    status, result, error = get(task, "status"), get(task, "result"), get(task, "error")
    if status == "cancelled":
        return CANCELLED
    if status == "completed" and (isinstance(result, dict) or isinstance(error, dict)):
        return of_response(result, None)
    if status == "failed":
        outcome = of_response(result, error)
        return tool_error(None, get(task, "statusMessage")) if outcome is SUCCEEDED else outcome
    return None
