"""A suspect behind an OpenAI-compatible server."""

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from email.utils import mktime_tz, parsedate_tz
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import Literal

import httpx2
import openai
from attrs import frozen

from undermark.code.suspects import Query, Reply
from undermark.code.verify.address import parse_address
from undermark.code.verify.wire import Parameters, complaint_in, is_filter, reply_in
from undermark.errors import UndermarkError, first_line, unknown
from undermark.progress import log

MAX_REPLY_BYTES = 16 * 2**20
MAX_WAIT_SECONDS = 300
_FIRST_WAIT_SECONDS = 0.5
_FAILURES_IN_A_ROW = 5

# The kinds of failure, and how often a query is sent again after each. Seven doubling waits
# outlast a limit per minute.
_Kind = Literal["rejected", "malformed", "barred", "timeout", "unreachable", "busy", "limited"]
_RETRIES: dict[_Kind, int] = {"timeout": 1, "unreachable": 2, "busy": 3, "limited": 7}
_ADVICE = {
    401: "check OPENAI_API_KEY",
    402: "check the account's credit",
    404: "check the URL, --model and --api",
    405: "check the URL and --api",
}


@frozen
class _Failure:
    kind: _Kind
    reason: str
    complaint: str = ""
    """The server's own words, which may hold a secret."""
    wait: float = 0.0


class Endpoint:
    """Sends queries concurrently, and learns from rejections which parameters the server takes.

    Once the server has proved dead, `failure` says why, and later queries fail without being sent.
    """

    metered = True

    def __init__(
        self,
        url: str,
        model: str,
        api: str = "completions",
        *,
        concurrency: int = 4,
        timeout: float = 60.0,
        temperature: float = 0.0,
    ) -> None:
        _check(model, api, concurrency, timeout, temperature)
        self._address = parse_address(url, os.environ.get("OPENAI_API_KEY", ""))
        sampled = f", temperature {temperature:g}" if temperature else ""
        self.name = self._address.without_secrets(f"{model} at {self._address.url}{sampled}")
        self.chat = api == "chat"
        self.failure: str | None = None
        self._model, self._concurrency, self._timeout = model, concurrency, timeout
        self._parameters = Parameters(temperature)
        self._guesses = self._parameters.guesses()
        self._lock = Lock()
        self._answers = self._failures = 0
        self._paused_until = 0.0
        try:
            self._client = openai.OpenAI(
                base_url=self._address.url,
                api_key="unused",  # each request carries its own Authorization, or none
                default_query=self._address.query,
                timeout=httpx2.Timeout(timeout, connect=min(timeout, 10)),
                max_retries=0,
                http_client=openai.DefaultHttpxClient(follow_redirects=False),
            )
        except httpx2.InvalidURL as error:
            raise UndermarkError(f"the endpoint's URL is not valid: {self._quote(error)}") from None

    def complete(self, queries: Sequence[Query]) -> list[Reply]:
        replies = dict(self.stream(queries))
        return [replies[index] for index in range(len(queries))]

    def stream(self, queries: Sequence[Query]) -> Iterator[tuple[int, Reply]]:
        """Each reply as it arrives, behind its query's index. One goes alone until one succeeds."""
        arrivals: SimpleQueue[tuple[int, Reply | BaseException]] = SimpleQueue()
        stop = Event()

        def work(index: int) -> None:
            try:
                arrivals.put((index, self._ask(queries[index], stop)))
            except BaseException as error:
                arrivals.put((index, error))

        sent = 0
        try:
            for arrived in range(len(queries)):
                while sent < min(
                    len(queries), arrived + (self._concurrency if self._answers else 1)
                ):
                    # Unlike a pool's threads, daemons do not hold Ctrl-C up until they time out.
                    Thread(target=work, args=(sent,), daemon=True).start()
                    sent += 1
                index, reply = arrivals.get()
                if isinstance(reply, BaseException):
                    raise reply
                yield index, reply
        finally:
            stop.set()

    def _ask(self, query: Query, stop: Event) -> Reply:
        parameters = first = self._parameters
        retries, answers = 0, self._answers
        while self.failure is None and not stop.wait(self._paused_until - time.monotonic()):
            outcome = self._send(query, parameters)
            if isinstance(outcome, Reply):
                return self._answered(outcome, parameters if parameters != first else None)
            if fewer := self._instead_of(parameters, outcome):
                parameters = fewer
                continue
            if outcome.kind == "limited" and answers != self._answers:
                retries, answers = 0, self._answers  # others get through, so our turn will come
            if retries >= _RETRIES.get(outcome.kind, 0):
                return self._failed(outcome)
            wait = outcome.wait or _FIRST_WAIT_SECONDS * 2**retries
            retries += 1
            if outcome.kind == "limited" or outcome.wait:
                self._pause(wait)
            else:
                stop.wait(wait)
        return Reply("", error=self.failure or "interrupted")

    def _instead_of(self, parameters: Parameters, failure: _Failure) -> Parameters | None:
        if failure.kind not in ("rejected", "busy"):  # some servers reject a parameter with a 500
            return None
        fewer = parameters.without(failure.complaint)
        if fewer is None and failure.kind == "rejected" and not self._answers:
            with self._lock:
                return next(self._guesses, None)
        return fewer

    def _pause(self, seconds: float) -> None:
        """Hold every query back, as the server's limit is on them all."""
        with self._lock:
            if seconds >= 5 and self._paused_until < time.monotonic():
                log.info("the server asks for a pause; waiting %.0f s", seconds)
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _answered(self, reply: Reply, learned: Parameters | None) -> Reply:
        if reply.error:
            return Reply("", error=self._quote(reply.error))
        with self._lock:
            self._answers, self._failures = self._answers + 1, 0
            if learned and learned != self._parameters:
                self._parameters = learned
                log.info("the server rejected a parameter; going on with %s", learned)
        clean = self._address.without_secrets
        return Reply(clean(reply.text), tuple((clean(token), value) for token, value in reply.top))

    def _failed(self, failure: _Failure) -> Reply:
        with self._lock:
            self._failures += 1
            never_answered = not self._answers and failure.kind in (
                "timeout",
                "unreachable",
                "busy",
            )
            hopeless = failure.kind in ("barred", "limited") or never_answered
            if hopeless or self._failures >= _FAILURES_IN_A_ROW:
                self.failure = self.failure or failure.reason
        return Reply("", error=failure.reason)

    def _send(self, query: Query, parameters: Parameters) -> Reply | _Failure:
        try:
            body = self._post(query, parameters)
        except openai.APIStatusError as error:
            return self._refusal(error.status_code, error.response.headers, _content(error))
        except (openai.APITimeoutError, httpx2.TimeoutException, TimeoutError):
            return _Failure("timeout", f"no reply within {self._timeout:g} s")
        except (openai.APIConnectionError, httpx2.HTTPError, UnicodeError) as error:
            cause = self._quote(first_line(error.__cause__ or error))
            return _Failure("unreachable", f"cannot reach the server ({cause}); check the URL")
        if len(body) > MAX_REPLY_BYTES:
            return _Failure("malformed", f"a reply over the limit of {MAX_REPLY_BYTES >> 20} MB")
        if reply := reply_in(body, query.prompt):
            return reply
        said = self._quote(complaint_in(body)) or "an empty body"
        return _Failure("malformed", f"not a completion: {said}")

    def _post(self, query: Query, parameters: Parameters) -> bytes:
        """The raw body: the client's typed methods expect OpenAI's exact layout."""
        headers: dict[str, str | openai.Omit] = {
            "Authorization": self._address.authorization or openai.omit,
            # The client would add these from the environment, and tell the suspect who is asking.
            "OpenAI-Organization": openai.omit,
            "OpenAI-Project": openai.omit,
        }
        deadline = time.monotonic() + self._timeout
        response: httpx2.Response = self._client.post(
            "/chat/completions" if self.chat else "/completions",
            body={"model": self._model, **parameters.body(query, self.chat)},
            options={"headers": headers},
            cast_to=httpx2.Response,
            stream=True,
        )
        body = bytearray()
        with closing(response):
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    break
                if time.monotonic() > deadline:  # the client's time-out restarts with each byte
                    raise TimeoutError
        return bytes(body)

    def _refusal(self, status: int, headers: Mapping[str, str], body: bytes) -> Reply | _Failure:
        complaint = complaint_in(body)
        reason = f"HTTP {status}: {self._quote(complaint)}".removesuffix(": ")
        wait = _retry_after(headers)
        if status in (400, 403, 422) and is_filter(complaint):
            return Reply("", error=reason)
        if status < 400:
            target = self._quote(headers.get("location", "").partition("?")[0])
            return _Failure("barred", f"HTTP {status}: moved to {target}; give the new URL")
        if status in _ADVICE or "insufficient_quota" in complaint:
            return _Failure("barred", f"{reason}; {_ADVICE.get(status, _ADVICE[402])}")
        if status not in (408, 409, 425, 429) and status < 500:
            return _Failure("rejected" if status in (400, 422) else "malformed", reason, complaint)
        if wait > MAX_WAIT_SECONDS:
            return _Failure("barred", f"{reason}; the server asks for {wait:.0f} s; try again then")
        return _Failure("limited" if status == 429 else "busy", reason, complaint, wait)

    def _quote(self, words: object) -> str:
        return self._address.quotable(str(words))


def _check(model: str, api: str, concurrency: int, timeout: float, temperature: float) -> None:
    if api not in ("completions", "chat"):
        raise unknown("API", api, ("completions", "chat"))
    if not model:
        raise UndermarkError("an endpoint needs the name of its model; pass --model NAME")
    if not 1 <= concurrency <= 256:
        raise UndermarkError(f"concurrency must be from 1 to 256, not {concurrency}")
    if not 0 < timeout <= 86400:
        raise UndermarkError(f"the time-out must be above 0 and at most 86400 s, not {timeout}")
    if not 0 <= temperature < math.inf:
        raise UndermarkError(f"temperature must be 0 or more, not {temperature}")


def _content(error: openai.APIStatusError) -> bytes:
    try:
        return error.response.content
    except httpx2.ResponseNotRead:  # the client gives up on the body of a slow 429
        return b""


def _retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a server asks for, as a number or a date, or 0."""
    value = headers.get("retry-after", "")
    try:
        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else float(value)
    except (ValueError, OverflowError):
        return 0.0
    return seconds if seconds > 0 else 0.0
