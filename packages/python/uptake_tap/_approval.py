"""Approval: the user's answer to an elicitation during a call."""

import re
from collections.abc import Collection

from ._json import Json, get, members

# If one call has several results, the one listed last here wins.
APPROVALS = ("unclear", "approved", "timeout", "error", "declined")
# The names of a form's fields that give consent. The second pattern counts if the first finds none.
CONSENT_NAMES = (
    re.compile("confirm|approv|proceed", re.IGNORECASE),
    re.compile("accept|allow|consent|value|answer|response|choice|decision|action", re.IGNORECASE),
)
REFUSALS = ("no", "false", "deny", "reject", "decline", "cancel", "abort")


def strongest(*approvals: str | None) -> str | None:
    return max(filter(None, approvals), key=APPROVALS.index, default=None)


def is_refusal(form: dict[str, Json]) -> bool:
    """Whether a submitted form says no. A user can submit a form and leave its box unticked."""
    for pattern in CONSENT_NAMES:
        if values := [value for name, value in form.items() if pattern.search(name)]:
            return any(
                value.lower() in REFUSALS if isinstance(value, str) else value is False
                for value in values
            )
    return len(form) == 1 and next(iter(form.values())) is False


def of_answer(result: Json) -> str | None:
    action = get(result, "action")
    if action == "accept" and not is_refusal(members(get(result, "content"))):
        return "approved"
    if action in ("accept", "decline", "cancel"):
        return "declined"
    return "error" if isinstance(action, str) else None


def opens_a_url(params: Json) -> bool:
    """Whether an elicitation asks the user to open a URL. Accepting one approves nothing."""
    return bool(get(params, "mode") == "url")


def elicitations_in(result: Json, with_url: bool) -> list[str]:
    """The keys of the elicitations in a result or a task that open a URL, or of the others."""
    return [
        key
        for key, request in members(get(result, "inputRequests")).items()
        if get(request, "method") == "elicitation/create"
        and opens_a_url(get(request, "params")) == with_url
    ]


def of_input(params: Json, url_requests: Collection[str]) -> str | None:
    """The approval in the answers of a later round or of `tasks/update`."""
    answers = members(get(params, "inputResponses"))
    return strongest(*(of_answer(answers[key]) for key in answers if key not in url_requests))


def of_unseen_round(params: Json) -> str | None:
    """Like `of_input`, for questions that another process asked.

    Only a form's answer has `content`, so an acceptance without it is unclear.
    """

    def of(answer: Json) -> str | None:
        approval = of_answer(answer)
        has_form = isinstance(get(answer, "content"), dict)
        return "unclear" if approval == "approved" and not has_form else approval

    return strongest(*map(of, members(get(params, "inputResponses")).values()))
