"""From one server's requests and responses to spans. It knows nothing of the MCP SDK."""

import time

from cachetools import LRUCache

from . import _approval, _outcome, _peers, _tasks
from ._json import Json, get, members, short
from ._origin import Caller, Origin
from ._outcome import DISCONNECTED, STREAM_CLOSED, SUCCEEDED, UNSEEN
from ._peers import Attributes
from ._pending import LINGER_SECONDS, MAX_PENDING, PENDING
from ._request import TOOL_CALL, Request
from ._settings import Settings
from ._tools import Tools

MAX_SESSIONS = 50_000
# The first revision of MCP that has no sessions. Revisions are dates, so they sort as text.
STATELESS = "2026-07-28"


class Recorder:
    def __init__(self, name: str, version: str | None, settings: Settings) -> None:
        self.name = name
        self.server: Attributes = {"mcp.server.name": name, "mcp.server.version": version}
        self.settings = settings
        self.pending = PENDING
        self.tools = Tools(settings)
        # What each `initialize` said. `None` if different clients share the key.
        self.handshakes: LRUCache[object, Attributes | None] = LRUCache(MAX_SESSIONS)
        self.accepted: LRUCache[Caller, bool] = LRUCache(MAX_SESSIONS)
        # The calls that have stopped for input: their approval so far, and their URL requests.
        self.rounds: LRUCache[object, tuple[str | None, list[str]]] = LRUCache(MAX_PENDING)

    def begin(self, origin: Origin, id: Json, method: str, params: Json) -> Request:
        """Starts the span of a request that the server is about to handle."""
        self.accepted[origin.caller] = True
        request = self.open(Request(origin, id, method, params, time.time_ns()), params)
        if method == TOOL_CALL:
            self.continue_round(request, params)
        elif method == "tasks/update":
            _tasks.updated(self.pending, request, params)
        return request

    def refuse(self, origin: Origin, message: Json, status: int, start: int) -> None:
        """Records a message that got an HTTP error, and never reached the server's handlers."""
        id, method = get(message, "id"), short(get(message, "method"))
        if id is None or method in (None, "subscriptions/listen"):
            return
        params = get(message, "params")
        request = self.open(Request(origin, id, str(method), params, start), params)
        # Anyone can claim an identity, so it counts only if the server has accepted it before.
        is_accepted = status != 401 and origin.caller in self.accepted
        self.pending.end(request, _outcome.of_refusal(status), is_accepted=is_accepted)

    def open(self, request: Request, params: Json) -> Request:
        is_greeting = request.method == "initialize"
        known = None if is_greeting else self.handshakes.get(handshake_key(request.origin))
        request.peers = dict(known or self.server)
        if version := request.origin.header("mcp-protocol-version"):
            request.peers["mcp.protocol.version"] = version
        request.peers |= _peers.stated_in(request.method, params)
        if request.method == TOOL_CALL:
            request.attributes |= self.tools.describe_call(params)
        self.pending.add(request)
        return request

    def continue_round(self, request: Request, params: Json) -> None:
        """Carries approval over from a call's earlier round.

        An answer counts only if the server is known to have asked, since a server may ignore an
        unsolicited one.
        """
        if members(params).keys().isdisjoint(("inputResponses", "requestState")):
            return
        if earlier := self.rounds.pop(round_key(request), None):
            approval, url_requests = earlier
            request.approval = _approval.strongest(
                approval, _approval.of_input(params, url_requests)
            )
        elif answer := _approval.of_unseen_round(params):
            if answer != "unclear" and isinstance(get(params, "requestState"), str):
                request.approval = answer
            else:
                request.attributes["uptake.approval_unclear"] = True

    def respond(self, request: Request, result: Json, error: Json) -> None:
        outcome = _outcome.of_response(result, error)
        if request.lingering and request.lingering.is_final:
            request.attributes["uptake.succeeded_late"] = outcome is SUCCEEDED or None
            return self.pending.stop_waiting(request, outcome)
        if request.may_be_cancelled and outcome is SUCCEEDED:
            outcome = UNSEEN

        request.peers |= _peers.stated_in(request.method, result)
        task = result if get(result, "resultType") == "task" else get(result, "task")
        if request.method == TOOL_CALL and (task_id := short(get(task, "taskId"))):
            self.pending.hand_to_task(request, task_id)
            return _tasks.follow(self.pending, request.origin.session, task)

        if request.method == TOOL_CALL:
            request.attributes["uptake.result_bytes"] = _tasks.size_of(result)
        elif request.method == "initialize" and error is None:
            self.remember_handshake(request)
        elif request.method == "tools/list":
            request.attributes |= self.tools.describe_listing(request.subject, result)
        elif request.method.startswith("tasks/"):
            _tasks.answered(self.pending, request, result, error)
        if outcome.url_requests is not None:
            self.rounds[round_key(request)] = (request.approval, outcome.url_requests)
        self.pending.end(request, outcome)

    def remember_handshake(self, request: Request) -> None:
        if (key := handshake_key(request.origin)) is None:
            return
        known = self.handshakes.get(key, request.peers)
        is_same_client = get(known, "mcp.client.name") == get(request.peers, "mcp.client.name")
        is_shared = request.origin.session is None and not is_same_client
        self.handshakes[key] = None if is_shared else request.peers

    def cancel(self, origin: Origin, params: Json) -> None:
        """Handles `notifications/cancelled`. The tool may still succeed."""
        id = short(get(params, "requestId"))
        if origin.session:
            found = list(filter(None, [self.pending.by_id.get((origin.session, id))]))
        else:
            with_id = (it for it in list(self.pending.requests) if it.id == id and not it.lingering)
            found = [it for it in with_id if it.origin.sender == origin.sender]
        found = [request for request in found if not request.task]
        if len(found) == 1:
            found[0].linger(_outcome.of_cancellation(params), LINGER_SECONDS, is_final=True)
        # Without a session, clients that look alike can use the same id.
        for request in found:
            request.may_be_cancelled = True

    def interrupt(self, request: Request) -> None:
        """Handles a handler that was stopped. The notification that says why may come after."""
        if request.origin.is_http and request.peers.get("mcp.protocol.version", "") >= STATELESS:
            self.pending.end(request, STREAM_CLOSED)
        elif not request.lingering:
            request.linger(DISCONNECTED, LINGER_SECONDS)


def handshake_key(origin: Origin) -> object:
    """The session, or else the token and user agent.

    A server without sessions forgets the handshake, but one token is still one client.
    """
    token = origin.caller.fingerprint
    return origin.session or (token and (token, origin.header("user-agent")))


def round_key(request: Request) -> object:
    """A key that is the same for every round of one call."""
    origin, arguments = request.origin, request.attributes.get("uptake.arguments_hash")
    return request.target, arguments, origin.session, origin.caller.user, origin.caller.token_id
