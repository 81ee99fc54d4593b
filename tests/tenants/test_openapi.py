import json
from base64 import b64encode
from email import message_from_bytes
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from django.core.management import CommandError

from tests.support.upstream import LoopbackServer, QuietHandler

SHOP = Path(__file__).with_name("documents") / "shop.yaml"
AUTH = {"bearer": "bearer-value", "basic": "ann:open sesame", "key": "key&value", "session": "session-value"}
FIND = {"label": ["a"], "matrix": {"x": 1}}
JSON = {"Content-Type": "application/json"}


class Api(LoopbackServer):
    def __init__(self):
        super().__init__(Handler)
        self.requests = []
        self.replies = []  # then 204

    def source(self, **settings):
        return {"name": "shop", "kind": "openapi", "spec": str(SHOP), "base_url": f"{self.origin}/v2/", **settings}


class Handler(QuietHandler):
    def answer(self):
        request = SimpleNamespace(line=f"{self.command} {self.path}", headers=self.headers, body=self.body())
        self.server.requests.append(request)
        self.reply(*(self.server.replies.pop(0) if self.server.replies else (204,)))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer


@pytest.fixture(scope="module")
def shared(platform):
    with Api() as api:
        yield api, platform.tenant("shop", [api.source(auth=AUTH)], allow_destructive=True)


@pytest.fixture
def api(shared):
    shared[0].requests.clear()
    shared[0].replies.clear()
    return shared[0]


@pytest.fixture
def call(shared):
    return lambda tool, /, **arguments: run(shared[1], tool, arguments)


def run(tenant, tool, arguments):
    return tenant.execute(f"return [await callTool('shop_{tool}', {json.dumps(arguments)})]")


def names(tenant):
    return {tool["name"].removeprefix("shop_") for tool in tenant.tools() if tool["name"].startswith("shop_")}


def test_parameters_follow_their_styles(api, call):
    arguments = {
        "label": ["a", "b c"],
        "matrix": {"x": 1, "y": True},
        "query_label": [1, 2],
        "csv": ["a,b", "é"],
        "pipes": [1, 2],
        "deep": {"a": {"b": [1]}},
        "spread": {"p": "q&r"},
        "json": {"a": 1},
        "on": "no",
        "X-Trace": "t 1",
        "theme": "a; sid=b",
    }
    assert call("find", **arguments).value == [None]
    [request] = api.requests
    assert request.line == (
        "GET /v2/find/.a.b%20c/;matrix=x,1,y,true?api_key=key%26value&label=1&label=2&csv=a%2Cb,%C3%A9&pipes=1%7C2"
        "&deep%5Ba%5D%5Bb%5D%5B%5D=1&p=q%26r&json=%7B%22a%22%3A1%7D&on=no"
    )
    assert request.headers["X-Trace"] == "t 1"
    assert request.headers["Cookie"] == "sid=session-value; theme=a%3B%20sid%3Db"
    assert "Authorization" not in request.headers


def test_json_bodies_are_flat_unless_that_is_ambiguous(api, call):
    item = {"name": "box", "price": None, "parts": [{"name": "lid"}]}
    assert call("addItem", **item).value and call("putItem", id="7", body=item).value
    assert call("patchItems", body=[1, 2]).value
    assert [(request.line, json.loads(request.body)) for request in api.requests] == [
        ("POST /v2/items", item),
        ("PUT /v2/items/7", item),
        ("PATCH /v2/items", [1, 2]),
    ]
    assert api.requests[0].headers["Authorization"] == "Bearer bearer-value"


def test_forms_and_files(api, call):
    assert call("post_charges", amount=5, lines=[{"sku": "a b", "notes": {}, "tags": []}]).value
    assert unquote(api.requests[0].body) == "amount=5&lines[0][sku]=a b&lines[0][tags]="
    assert call("upload", photo={"data": "AP8=", "filename": 'a"\r\nb.png'}, meta={"a": 1}).value
    request = api.requests[1]
    form = message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body)
    assert [(p.get_filename(), p.get_content_type(), p.get_payload(decode=True)) for p in form.get_payload()] == [
        ("a%22%0D%0Ab.png", "image/png", b"\0\xff"),
        (None, "application/json", b'{"a":1}'),
    ]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        *(("getItem", {"id": id}) for id in ("..", ".", "", "/", "%2e%2E", "%252e%252e", "a/../b", "..\\b", "..;x")),
        ("getItem", {"id": "1", "extra": 1}),
        ("find", FIND | {"label": ["."]}),
        ("find", FIND | {"X-Trace": "a\r\nX-Admin: 1"}),
        ("find", FIND | {"Host": "other"}),
        ("find", FIND | {"api_key": "mine"}),
        ("find", FIND | {"spread": {"API_KEY[]": "mine"}}),
        ("find", FIND | {"spread": {"on": "unchecked"}}),
        ("find", FIND | {"spread": {"access_token": "mine"}}),
        ("addItem", {"name": "box", "parts": [{"name": "lid", "price": 0}]}),
        ("post_charges", {"lines": []}),
        ("upload", {"photo": {"data": "not base64!"}}),
        ("upload", {"photo": {"data": "", "mimeType": "a/b\r\nX: 1"}}),
    ],
)
def test_bad_arguments_send_nothing(api, call, tool, arguments):
    assert call(tool, **arguments).code == "invalid_arguments"
    assert api.requests == []


def test_a_value_stays_in_its_part_of_the_path(api, call):
    assert call("getItem", id="//a/b?c#d@e:f%41").value
    assert api.requests[0].line == "GET /v2/items/%2F%2Fa%2Fb%3Fc%23d%40e%3Af%2541"


@pytest.mark.parametrize(
    ("media_type", "body", "value"),
    [
        ("application/vnd.shop+json", b'{"n": 12345678901234567891}', {"n": 12345678901234567891}),
        ("application/json", b"\xef\xbb\xbf[NaN]", [None]),
        ("application/json", b'1], "x": [2', '1], "x": [2'),
        ("application/json", b"", None),
        ("text/plain; charset=latin-1", b"caf\xe9", "café"),
        ("application/pdf", b"\0\xff", {"type": "binary", "data": "AP8=", "mimeType": "application/pdf"}),
    ],
)
def test_results(api, call, media_type, body, value):
    api.replies.append((200, {"Content-Type": media_type}, body))
    assert call("getItem", id="1").value == [value]


def test_an_image_reaches_the_model(api, call):
    api.replies.append((200, {"Content-Type": "image/png"}, b"\x89PNG"))
    assert {"type": "image", "data": "iVBORw==", "mimeType": "image/png"} in call("getItem", id="1").result["content"]


def test_an_error_is_bounded_and_holds_no_credential(api, call):
    basic = b64encode(b"ann:open sesame").decode()
    api.replies.append((403, {}, f"not for {basic} or open sesame {'x' * 100_000}".encode()))
    reply = call("deleteItem", id="1")
    assert api.requests[0].headers["Authorization"] == f"Basic {basic}"
    assert reply.code == "tool_error" and len(reply.message) < 2500
    assert "HTTP 403 Forbidden: not for [redacted] or [redacted]" in reply.message


@pytest.mark.parametrize("failure", [0, 503])
def test_only_reads_are_sent_again(api, call, shared, failure):
    assert call("getItem", id="1").value  # a source that is known to be down gets no retries
    api.requests.clear()
    api.replies += [(failure,), (200, JSON, b"1"), (failure,)]
    assert call("getItem", id="1").value == [1]
    assert call("deleteItem", id="1").failure
    assert [request.line.split()[0] for request in api.requests] == ["GET", "GET", "DELETE"]
    assert shared[1].call_statuses()[-1] == ("shop_deleteItem", "unknown")


def test_redirects_stay_within_the_origin(api, call):
    with Api() as other:
        api.replies += [(302, {"Location": "/moved"}), (307, {"Location": other.origin})]
        assert "HTTP 307" in call("getItem", id="1").message
        assert [request.line for request in api.requests] == ["GET /v2/items/1", "GET /moved"]
        assert other.requests == []


def test_the_documents_server_filters_and_effects(api, make_tenant):
    settings = {"include": ["items", "POST /char*"], "exclude": ["put*"], "unannotated": "write"}
    tenant = make_tenant(api.source(base_url=None, server_variables={"port": api.server_port}, **settings))
    assert names(tenant) == {"getItem", "addItem", "deleteItem", "post_charges"}
    assert run(tenant, "addItem", {"name": "box"}).value
    assert run(tenant, "deleteItem", {"id": "1"}).code == "denied"
    assert [request.line for request in api.requests] == ["POST /v1/items"]


def test_no_document_chooses_who_gets_credentials(api, platform, make_tenant):
    with pytest.raises(CommandError, match="base_url: A source with credentials needs one"):
        make_tenant(api.source(base_url=None, auth=AUTH))
    tenant = make_tenant(api.source(auth=AUTH))
    tenant.file["sources"][1] = api.source(base_url=None, server_variables={"port": api.server_port})
    assert "credentials changed" in platform.apply(tenant.file)


def test_a_document_is_fetched_with_credentials_only_from_the_apis_origin(api, make_tenant):
    with Api() as other:
        api.replies.append((302, {"Location": f"{other.origin}/shop.yaml"}))
        other.replies.append((200, {}, SHOP.read_bytes()))
        tenant = make_tenant(api.source(spec=f"{api.origin}/spec", headers={"X-Api-Key": "header-value"}))
        assert "getItem" in names(tenant)
        assert api.requests[0].headers["X-Api-Key"] == "header-value"
        assert "X-Api-Key" not in other.requests[0].headers


def test_a_redirect_of_the_document_is_guarded(api, make_tenant):
    # Loopback too, but outside the one address that the tests allow.
    api.replies.append((302, {"Location": f"http://127.0.0.2:{api.server_port}/spec"}))
    with pytest.raises(CommandError, match="not a public address"):
        make_tenant(api.source(spec=f"{api.origin}/spec"))


def test_swagger(api, make_tenant, tmp_path):
    tags = {"name": "tags", "type": "array", "items": {"type": "string"}}
    token = {"name": "token", "in": "formData", "type": "string", "required": True}
    form = [tags | {"in": "query"}, tags | {"name": "to", "in": "formData", "collectionFormat": "multi"}, token]
    archive = {"name": "tar", "in": "body", "schema": {"type": "string", "format": "binary"}}
    media_type = {"name": "Content-type", "in": "header", "type": "string", "enum": ["application/x-tar"]}
    operations = {"post": {"parameters": form}, "put": {"parameters": [archive, media_type]}}
    (spec := tmp_path / "old.json").write_text(json.dumps({"swagger": "2.0", "paths": {"/notes": operations}}))
    tenant = make_tenant(api.source(spec=str(spec), auth={"token": "token-value"}, unannotated="write"))
    assert run(tenant, "post_notes", {"tags": ["a", "b"], "to": ["c", "d"]}).value
    assert run(tenant, "put_notes", {"body": {"data": "AP8="}}).value
    assert [(request.line, request.headers["Content-Type"], request.body) for request in api.requests] == [
        ("POST /v2/notes?tags=a,b", "application/x-www-form-urlencoded", b"to=c&to=d&token=token-value"),
        ("PUT /v2/notes", "application/x-tar", b"\0\xff"),
    ]


def test_no_key_of_a_form_poses_as_a_credential(api, make_tenant, tmp_path):
    schema = {"properties": {"token": {}, "spread": {}}, "additionalProperties": True}
    content = {"application/x-www-form-urlencoded": {"schema": schema, "encoding": {"spread": {"explode": True}}}}
    paths = {"/notes": {"post": {"requestBody": {"content": content}}}}
    (spec := tmp_path / "open.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    tenant = make_tenant(api.source(spec=str(spec), auth={"token": "token-value"}, unannotated="write"))
    for body in ({"Token[]": "mine"}, {"spread": {"token": "mine"}}, {"access_token": "mine"}, {"_method": "DELETE"}):
        assert run(tenant, "post_notes", {"body": body}).code == "invalid_arguments"
    assert run(tenant, "post_notes", {"body": {"spread": {"a": 1}}}).value
    assert [request.body for request in api.requests] == [b"a=1&token=token-value"]
