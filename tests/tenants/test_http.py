"""What goes over the wire to an upstream, and what is made of whatever comes back."""

import asyncio
import gzip
import json
import threading
import zlib
from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from tenants.sources.compression import Decompressed
from tests.support.upstream import LoopbackServer, QuietHandler

HANG_UP = object()
GZIP, DEFLATE = "Content-Encoding: gzip", "Content-Encoding: deflate"


def reply(body=b"", *fields, status="200 OK"):
    return head(f"Content-Length: {len(body)}", *fields, status=status) + body


def head(*fields, status="200 OK", version="1.1"):
    return "\r\n".join([f"HTTP/{version} {status}", *fields, "", ""]).encode()


class Wire(LoopbackServer):
    """Answers each request, before it reads the body, with the next of `replies`: bytes, and perhaps HANG_UP."""

    def __init__(self):
        super().__init__(Handler)
        self.requests = []
        self.replies = []
        self.may_read_uploads = threading.Event()
        self.upload_sizes = SimpleQueue()

    def source(self, folder):
        note = {"name": "Note", "in": "header", "schema": {"type": "string"}}
        body = {"content": {"application/json": {"schema": {"type": "object", "properties": {"text": {}}}}}}
        paths = {
            "/thing": {
                "get": {"operationId": "get", "parameters": [note]},
                "head": {"operationId": "head"},
                "post": {"operationId": "post"},
            },
            "/upload": {"post": {"operationId": "upload", "requestBody": body}},
        }
        document = folder / "wire.json"
        document.write_text(json.dumps({"openapi": "3.1.0", "info": {"title": "Wire"}, "paths": paths}))
        return {"name": "wire", "kind": "openapi", "spec": str(document), "base_url": self.origin}


class Handler(QuietHandler):
    def answer(self):
        wire = self.server
        wire.requests.append(SimpleNamespace(method=self.command, headers=self.headers, connection=self.connection))
        for part in wire.replies.pop(0):
            if part is HANG_UP:
                self.close_connection = True
            else:
                self.wfile.write(part)
        if self.path == "/upload":
            sizes = wire.upload_sizes
            wire.may_read_uploads.wait(30)
            sizes.put(len(self.body()))

    do_GET = do_HEAD = do_POST = answer


@pytest.fixture(scope="module")
def shared(platform, tmp_path_factory):
    with Wire() as wire:
        yield wire, platform.tenant("wire", [wire.source(tmp_path_factory.mktemp("wire"))], allow_destructive=True)


@pytest.fixture
def wire(shared):
    wire = shared[0]
    wire.requests.clear()
    wire.replies.clear()
    wire.may_read_uploads, wire.upload_sizes = threading.Event(), SimpleQueue()
    yield wire
    wire.may_read_uploads.set()


@pytest.fixture
def call(shared, wire):
    def call(tool, *answer, arguments="{}"):
        wire.replies.append(answer)
        return shared[1].execute(f"return [await callTool('wire_{tool}', {arguments})]")

    return call


@pytest.mark.parametrize(
    ("tool", "answer", "value", "is_kept"),
    [
        ("get", [reply(gzip.compress(b"[1]"), "Content-Encoding: gzip")], [1], True),
        ("get", [head("Transfer-Encoding: chunked"), b"2\r\n[1\r\n", b"1\r\n]\r\n0\r\nSum: 1\r\n\r\n"], [1], True),
        ("post", [head(status="100 Continue"), head(status="103 Early Hints"), reply(b"[1]")], [1], True),
        ("head", [head("Content-Length: 3")], None, True),
        ("post", [head(status="204 No Content")], None, True),
        ("get", [reply(b"[1]", "Connection: close")], [1], False),
        ("get", [head(), b"[1", b"]", HANG_UP], [1], False),
        ("get", [head("Content-Length: 3", version="1.0"), b"[1]"], [1], False),
        ("get", [reply(b"[1]") + reply(b"[0]")], [1], False),
    ],
    ids=["gzip", "chunked", "interim", "head", "204", "close", "until closed", "1.0", "two replies"],
)
def test_a_reply_is_read_to_its_end_and_no_further(wire, call, tool, answer, value, is_kept):
    assert call(tool, *answer).value == [value]
    assert call("post", reply(b"[2]")).value == [[2]]
    first, second = wire.requests
    assert (first.connection is second.connection) == is_kept


@pytest.mark.parametrize(
    "answer",
    [
        [b"Hello there\r\n\r\n"],
        [b"HTTP/1.1 200 OK\r\nContent-", HANG_UP],
        [head("Content-Length: 9"), b"[1]", HANG_UP],
        [head("Transfer-Encoding: chunked"), b"3\r\n[1]\r\n", HANG_UP],
        [reply(b"not gzip", "Content-Encoding: gzip")],
        [head("Connection: upgrade", "Upgrade: other", status="101 Switching Protocols")],
        [head("Transfer-Encoding: chunked"), b"f0000\r\n" + b" " * 0xF0000 + b"\r\n", b"zz\r\n"],  # after a first read
    ],
    ids=["garbage", "cut head", "cut body", "no last chunk", "bad gzip", "upgrade", "bad chunk"],
)
def test_a_broken_reply_leaves_a_write_in_doubt_and_sent_once(wire, call, answer):
    broken = call("post", *answer)
    assert broken.code == "upstream_unavailable" and "may have taken effect" in broken.message
    assert call("post", reply(b"[2]")).value == [[2]]
    assert len(wire.requests) == 2


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ([head(GZIP), gzip.compress(b"[1"), gzip.compress(b" " * 2**20 + b"]"), HANG_UP], [1]),
        ([head(DEFLATE), zlib.compress(b"[1]"), HANG_UP], [1]),
        ([reply(zlib.compress(b"[1]", wbits=-15), DEFLATE)], [1]),
        ([reply(b"", GZIP)], None),
        ([head(GZIP, status="204 No Content")], None),
    ],
    ids=["two members", "deflate", "bare deflate", "empty", "204"],
)
def test_a_compressed_reply_is_read_whole(call, answer, value):
    assert call("post", *answer).value == [value]


@pytest.mark.parametrize(
    "answer",
    [
        [head(GZIP), gzip.compress(b"123456", 0)[:-10], HANG_UP],
        [head(GZIP), gzip.compress(b"123"), gzip.compress(b"456")[:12], HANG_UP],
        [head(GZIP), HANG_UP],
        [head(DEFLATE), zlib.compress(b"123456", 0)[:-6], HANG_UP],
        [reply(gzip.compress(b"123456", 0)[:-10], GZIP)],
    ],
    ids=["gzip", "second member", "before its start", "deflate", "behind a proxy"],
)
def test_a_compressed_reply_that_is_cut_short_is_a_failure(call, answer):
    broken = call("post", *answer)
    assert broken.code == "upstream_unavailable" and "may have taken effect" in broken.message


def test_an_encoding_that_was_not_asked_for_is_named(call):
    broken = call("post", reply(b"[1]", "Content-Encoding: br"))
    assert "encoded as br" in broken.message and "may have taken effect" in broken.message


def test_a_reply_that_expands_past_the_limit_is_too_large(call):
    assert call("get", reply(gzip.compress(b" " * 2**20) * 2**10, GZIP)).code == "too_large"


@pytest.mark.anyio
@pytest.mark.parametrize("member", [b"", b"\n" * 2**20], ids=["empty members", "full members"])
async def test_others_have_turns_while_a_reply_is_decompressed(member):
    packed = asyncio.StreamReader()
    packed.feed_data(gzip.compress(member) * 3)
    packed.feed_eof()
    neighbour = asyncio.create_task(asyncio.sleep(0))
    pieces = [piece async for piece in Decompressed(packed, "gzip", may_be_empty=False).iter_any()]
    assert neighbour.done() and b"".join(pieces) == member * 3


@pytest.mark.parametrize(
    "unasked",
    [reply(b"[0]"), reply(status="408 Request Timeout"), head("Content-Length: 9") + b"[0", b"Bye\r\n\r\n"],
    ids=["reply", "408", "half a reply", "garbage"],
)
def test_what_comes_on_an_idle_connection_answers_no_call(wire, call, unasked):
    assert call("get", reply(b"[1]")).value == [[1]]
    wire.requests[0].connection.sendall(unasked)
    assert call("post", reply(b"[2]")).value == [[2]]
    assert len(wire.requests) == 2


def test_no_call_waits_behind_a_body_that_was_refused_unread(call):
    refused = call("upload", reply(b"Less", status="413 Too Large"), arguments="{text: 'x'.repeat(1e5)}")
    assert "HTTP 413 Too Large: Less" in refused.message
    assert call("post", reply(b"[2]")).value == [[2]]


def test_a_body_that_was_accepted_unread_arrives_whole(wire, call):
    size = 5_000_000  # more than the sockets hold
    assert call("upload", reply(status="202 Accepted"), arguments=f"{{text: 'x'.repeat({size})}}").value == [None]
    wire.may_read_uploads.set()
    assert wire.upload_sizes.get(timeout=10) == size + len('{"text":""}')


def test_a_request_names_its_host_and_length_and_keeps_no_cookie(wire, call):
    assert call("get", reply(b"1", "Set-Cookie: sid=1"), arguments="{Note: 'é ✓'}").value == [1]
    assert call("post", reply(b"2")).value == [2]
    get, post = (request.headers for request in wire.requests)
    assert get["Note"].encode("latin-1").decode() == "é ✓"
    assert get["Host"] == wire.origin.removeprefix("http://") and get["User-Agent"].startswith("codemode/")
    assert (get["Content-Length"], post["Content-Length"]) == (None, "0")
    assert "Cookie" not in post and "Content-Type" not in post
