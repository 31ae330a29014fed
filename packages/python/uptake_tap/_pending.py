"""The requests whose spans have not ended, and the waits that end them.

A background thread calls `tick` and `finish`. Whichever thread removes a request ends its span.
"""

import time

from ._outcome import DISCONNECTED, NO_RESPONSE, UNSEEN, Outcome
from ._request import SECOND, Request

MAX_PENDING = 20_000
LONGEST_REQUEST = 24 * 3600 * SECOND
# How long to wait for a late message after a disconnection or a cancellation.
LINGER_SECONDS = 5


class Pending:
    def __init__(self) -> None:
        # In order of arrival.
        self.requests: dict[Request, bool] = {}
        # By session and JSON-RPC id, and by session and task id.
        self.by_id: dict[tuple[str | None, str | None], Request] = {}
        self.by_task: dict[tuple[str | None, str | None], Request] = {}

    def clear(self) -> None:
        self.requests, self.by_id, self.by_task = {}, {}, {}

    def add(self, request: Request) -> None:
        self.requests[request] = True
        if request.origin.session:
            self.by_id[request.origin.session, request.id] = request
        if len(self.requests) > MAX_PENDING:
            self.stop_waiting(next(iter(self.requests)), UNSEEN)

    def hand_to_task(self, request: Request, task: str) -> None:
        """Ties a call to a task, whose outcome becomes the call's."""
        request.task, request.lingering = task, None
        request.attributes["uptake.task.id"] = task
        if request in self.requests:
            self.by_task[request.origin.session, task] = request

    def end(
        self, request: Request, outcome: Outcome, end: int | None = None, is_accepted: bool = True
    ) -> None:
        if not self.requests.pop(request, False):
            return
        for index, name in ((self.by_id, request.id), (self.by_task, request.task)):
            if index.get((request.origin.session, name)) is request:
                index.pop((request.origin.session, name), None)
        if request.open_questions:
            request.approve("timeout")
        request.end_span(outcome, end or time.time_ns(), is_accepted)

    def stop_waiting(self, request: Request, otherwise: Outcome) -> None:
        """Ends a request with the outcome that it was lingering with, if it has one."""
        if lingering := request.lingering:
            self.end(request, lingering.outcome, lingering.since)
        else:
            self.end(request, otherwise)

    def tick(self) -> None:
        """Ends the requests that have waited long enough."""
        now = time.time_ns()
        for request in list(self.requests):
            lingering = request.lingering
            if now >= (lingering.until if lingering else request.start + LONGEST_REQUEST):
                self.stop_waiting(request, UNSEEN)

    def finish(self, is_signalled: bool) -> None:
        """Ends every request, because the process is exiting. A task may go on elsewhere."""
        for request in list(self.requests):
            # On stdio, a signal comes from the client.
            has_client_left = is_signalled and not request.origin.is_http
            outcome = DISCONNECTED if has_client_left else NO_RESPONSE
            self.stop_waiting(request, UNSEEN if request.task else outcome)


# All servers in the process share it, so that a request outlives a server object that is dropped.
PENDING = Pending()
