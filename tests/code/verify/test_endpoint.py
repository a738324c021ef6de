import base64
import json
import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from undermark import UndermarkError
from undermark.code.suspects import Query, Reply
from undermark.code.verify import endpoint as module
from undermark.code.verify.endpoint import Endpoint
from undermark.code.verify.journal import Journal
from undermark.code.verify.wire import complaint_in, reply_in

KEY = "sk-test-0123456789abcdefghij"
TOP = ((" a", -0.5), (" b", -2.0))
LEGACY = {"tokens": [" a"], "top_logprobs": [{" b": -2, " a": -0.5}]}
CHAT = {"content": [{"top_logprobs": [{"token": t, "logprob": value} for t, value in TOP]}]}
APIS = pytest.mark.parametrize("api", ["completions", "chat"])


def queries(count):
    return [Query(f"prompt {n}", 3) for n in range(count)]


def answer(request, logprobs=None, **choice):
    if "messages" in request.body:
        said = {"message": {"content": f" to {request.body['messages'][0]['content']}\n"}}
    else:
        said = {"text": f" to {request.body['prompt']}\n"}
    return 200, {"choices": [said | {"logprobs": logprobs} | choice]}


def rejection(message, status=400):
    return status, {"error": {"message": message}}


@pytest.fixture(autouse=True)
def _quick_and_keyless(monkeypatch):
    monkeypatch.setattr(module, "_FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


@pytest.fixture(scope="module")
def _listener():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            mock = listener.mock
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            request = SimpleNamespace(path=self.path, headers=self.headers, body=body)
            mock.requests.append(request)
            if outcome := mock.respond(request):
                status, data, *headers = outcome
                data = data if isinstance(data, bytes) else json.dumps(data).encode()
                self.send_response(status)
                for name, value in {"content-length": len(data), **dict(*headers)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield listener
        listener.shutdown()


@pytest.fixture
def server(_listener):
    """A loopback server. Set `respond` to give (status, body[, headers]), or None to hang up."""
    url = f"http://127.0.0.1:{_listener.server_port}/v1"
    _listener.mock = SimpleNamespace(url=url, requests=[], respond=answer)
    return _listener.mock


@APIS
@pytest.mark.parametrize("layout", [LEGACY, CHAT])
def test_replies_come_untouched_and_in_order_with_either_layout(server, api, layout):
    server.respond = lambda request: answer(request, layout)
    replies = Endpoint(server.url, "m", api).complete(queries(6))
    assert replies == [Reply(f" to prompt {n}\n", TOP) for n in range(6)]
    first = server.requests[0]
    assert first.path == {"chat": "/v1/chat/completions", "completions": "/v1/completions"}[api]
    assert (first.body["max_tokens"], first.body["temperature"]) == (3, 0)
    assert "authorization" not in first.headers


def test_queries_overlap_once_the_first_is_answered(server):
    together = threading.Barrier(3, timeout=10)

    def respond(request):
        if request.body["prompt"] != "prompt 0":
            together.wait()
        return answer(request)

    server.respond = respond
    assert all(each.text for each in Endpoint(server.url, "m", concurrency=3).complete(queries(7)))


@pytest.mark.parametrize(
    ("rejects", "response", "settled"),
    [
        (
            lambda body: body.get("top_logprobs", 0) > 8,
            rejection("top_logprobs must be between 0 and 8, got 20"),
            {"max_tokens": 3, "temperature": 0, "logprobs": True, "top_logprobs": 8},
        ),
        (
            lambda body: "logprobs" in body,
            rejection("logprobs is not supported", 500),
            {"max_tokens": 3, "temperature": 0},
        ),
        (
            lambda body: "temperature" in body,
            (422, {"detail": [{"loc": ["body", "temperature"], "msg": "no", "input": "logprobs"}]}),
            {"max_tokens": 3, "logprobs": True, "top_logprobs": 20},
        ),
        (
            lambda body: "max_tokens" in body,
            rejection("'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
            {"max_completion_tokens": 3, "temperature": 0, "logprobs": True, "top_logprobs": 20},
        ),
        (
            lambda body: body["max_tokens"] < 16,
            rejection("max_tokens: integer below minimum value"),
            {"max_tokens": 16, "temperature": 0, "logprobs": True, "top_logprobs": 20},
        ),
        (
            lambda body: "temperature" in body or body.get("top_logprobs", 0) > 5,
            (400, b"Bad Request"),
            {"max_tokens": 3, "logprobs": True, "top_logprobs": 5},
        ),
    ],
)
def test_a_rejected_parameter_is_given_up_once_and_the_rest_kept(
    server, rejects, response, settled
):
    server.respond = lambda request: response if rejects(request.body) else answer(request)
    suspect = Endpoint(server.url, "m", "chat")
    assert suspect.complete(queries(1))[0].error is None
    server.requests.clear()
    suspect.complete(queries(2))
    sent = [request.body | {"messages": None} for request in server.requests]
    assert sent == [settled | {"model": "m", "messages": None}] * 2


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ((200, {"choices": [{"message": {"content": None, "refusal": "No."}}]}), "refused: No."),
        ((200, {"choices": [{"text": "x", "finish_reason": "content_filter"}]}), "content filter"),
        ((400, {"error": {"message": "Blocked", "code": "content_filter"}}), "Blocked"),
    ],
)
def test_refusals_are_errors_but_do_not_end_the_run(server, response, reason):
    server.respond = lambda request: response if len(server.requests) <= 7 else answer(request)
    replies = Endpoint(server.url, "m", "chat").complete(queries(8))
    assert all(reason in reply.error for reply in replies[:7])
    assert replies[7].text


@pytest.mark.parametrize(
    ("response", "reason", "most"),
    [
        (rejection("bad key", 401), "check OPENAI_API_KEY", 1),
        (rejection("no such model", 404), "check the URL, --model and --api", 1),
        (rejection("forbidden", 403), "HTTP 403: forbidden", 5),
        (rejection("insufficient_quota", 429), "credit", 1),
        ((429, b"", {"Retry-After": 3600}), "asks for 3600 s", 1),
        ((429, b"", {"Retry-After": formatdate(time.time() + 9000, usegmt=True)}), "asks for", 1),
        ((429, b"slow down", {"Retry-After": "soon"}), "HTTP 429: slow down", 8),
        ((503, b"\x1b[31m<h1>down\n</h1>"), "HTTP 503: [31m<h1>down </h1>", 4),
        ((400, b""), "HTTP 400", 16),
        ((308, b"", {"Location": "/v2/completions"}), "moved to /v2/completions", 1),
        ((200, b"<html>"), "not a completion: <html>", 5),
        ((200, {"choices": []}), "not a completion", 5),
        ((200, {"error": {"message": "upstream"}}), "upstream", 5),
        ((200, b'{"choi', {"content-length": 99}), "cannot reach", 3),
        (None, "cannot reach", 3),
    ],
)
def test_a_dead_server_is_given_up_with_a_reason(server, response, reason, most):
    server.respond = lambda request: response
    suspect = Endpoint(server.url, "m")
    assert all(reason in reply.error for reply in suspect.complete(queries(50)))
    assert reason in suspect.failure
    assert len(server.requests) <= most


def test_a_port_where_nothing_listens_is_dead():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        suspect = Endpoint(f"http://127.0.0.1:{reserved.getsockname()[1]}", "m")
        assert all("cannot reach" in reply.error for reply in suspect.complete(queries(20)))


def test_a_server_that_dies_midway_is_given_up(server):
    server.respond = lambda request: answer(request) if len(server.requests) <= 3 else (502, b"")
    replies = Endpoint(server.url, "m", concurrency=1).complete(queries(100))
    assert [reply.error for reply in replies] == [None] * 3 + ["HTTP 502"] * 97
    assert len(server.requests) == 3 + 5 * 4


def test_a_silent_server_times_out(server):
    release = threading.Event()
    server.respond = lambda request: release.wait(10) and None
    replies = Endpoint(server.url, "m", timeout=0.05).complete(queries(20))
    release.set()
    assert {reply.error for reply in replies} == {"no reply within 0.05 s"}
    assert len(server.requests) <= 2


def test_passing_failures_are_retried(server):
    failures = [(500, b""), None]
    server.respond = lambda request: failures.pop() if failures else answer(request)
    assert Endpoint(server.url, "m").complete(queries(1)) == [Reply(" to prompt 0\n")]


def test_retry_after_is_obeyed(server):
    opens = []

    def respond(request):
        opens.append(time.monotonic() + 0.3)
        return answer(request) if time.monotonic() >= opens[0] else (429, b"", {"Retry-After": 0.3})

    server.respond = respond
    assert Endpoint(server.url, "m").complete(queries(1))[0].text
    assert len(server.requests) == 2


def test_an_oversized_reply_is_refused(server, monkeypatch):
    monkeypatch.setattr(module, "MAX_REPLY_BYTES", 10)
    assert "over the limit" in Endpoint(server.url, "m").complete(queries(1))[0].error


@pytest.mark.parametrize(
    "echo", [KEY, KEY[:15] + "...", KEY[:5] + "****" + KEY[-4:], "x" * 290 + KEY]
)
def test_the_key_is_sent_but_never_repeated(server, monkeypatch, caplog, echo):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-owner")
    server.respond = lambda request: rejection(f"Wrong key: {echo}", 401)
    suspect = Endpoint(server.url, "m")
    shown = f"{suspect.complete(queries(2))} {vars(suspect)} {caplog.text}"
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "org-owner" not in str(server.requests[0].headers)
    assert "Wrong key" in shown
    assert KEY[:5] not in shown
    assert KEY[-4:] not in shown


def test_a_key_in_a_reply_stays_out_of_the_journal(server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.respond = lambda request: answer(request, text=f"you sent {KEY}")
    Journal(Endpoint(server.url, "m"), tmp_path / "j").complete(queries(1))
    assert "you sent [redacted]" in (tmp_path / "j").read_text()


def test_credentials_in_the_url_are_used_but_never_repeated(server):
    token = base64.b64encode(b"ann:p@ss").decode()
    server.respond = lambda request: rejection(f"p@ss {token} {request.path}", 401)
    suspect = Endpoint(server.url.replace("//", "//ann:p%40ss@") + f"?key={KEY}", "m")
    (reply,) = suspect.complete(queries(1))
    assert server.requests[0].headers["authorization"] == f"Basic {token}"
    assert server.requests[0].path == f"/v1/completions?key={KEY}"
    assert suspect.name == f"m at {server.url}"
    assert not any(secret in reply.error for secret in ("p@ss", token, KEY))


@pytest.mark.parametrize("path", ["", "/", "/v1/", "/v1/completions", "/v1/chat/completions"])
def test_the_url_may_be_the_host_or_a_full_path(server, path):
    Endpoint(server.url.removesuffix("/v1") + path, "m").complete(queries(1))
    assert server.requests[0].path == "/v1/completions"


@pytest.mark.parametrize(
    "change",
    [
        {"url": "127.0.0.1:80"},
        {"url": "http://ann:hunter2/x@127.0.0.1/v1"},
        {"url": "http://ann:12/hunter2@127.0.0.1/v1"},
        {"url": "http://[::1"},
        {"model": ""},
        {"api": "chats"},
        {"concurrency": 0},
        {"timeout": float("nan")},
        {"temperature": -1},
    ],
)
def test_bad_settings_are_refused_before_any_query(server, change):
    with pytest.raises(UndermarkError) as raised:
        Endpoint(**{"url": server.url, "model": "m"} | change)
    assert "hunter2" not in str(raised.value)


def test_an_echo_loses_its_log_probabilities_and_keeps_its_text():
    body = json.dumps({"choices": [{"text": "f(x, y)", "logprobs": LEGACY}]}).encode()
    assert reply_in(body, "f(x,") == Reply("f(x, y)")


def test_only_finite_log_probabilities_are_kept():
    top = b'{"a": -Infinity, "b": null, "c": NaN, "d": true, "e": -1, "f": -1%s}' % (b"0" * 400)
    body = b'{"choices": [{"text": "", "logprobs": {"top_logprobs": [%s]}}]}' % top
    assert reply_in(body, "p").top == (("e", -1.0),)


FIELDS = "text message content logprobs top_logprobs token logprob refusal error detail loc"
JSON = st.recursive(
    st.none() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner)
    ),
    max_leaves=8,
)


@given(JSON)
def test_no_shape_of_body_raises(value):
    reply = reply_in(json.dumps({"choices": [value]}).encode(), "p")
    assert reply is None or isinstance(reply.text, str)
    assert isinstance(complaint_in(json.dumps(value).encode()), str)
