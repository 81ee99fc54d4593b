import pytest

JSON = {"Content-Type": "application/json"}


def test_bad_requests_share_one_error_shape(admin):
    requests = [
        ("GET", "executions/?status=fine", {}, 400, "invalid"),
        ("GET", "calls/?execution=7", {}, 400, "invalid"),
        ("GET", "calls/?since=0001-01-01T00:00:00%2B14:00", {}, 400, "invalid"),
        ("GET", "calls/?page_size=0", {}, 400, "invalid"),
        ("GET", "calls/export/?format=xml", {"headers": {"Accept": "text/csv"}}, 400, "invalid"),
        ("GET", "statistics/?hours=0", {}, 400, "invalid"),
        ("GET", "calls/?" + "a=1&" * 2000, {}, 400, "parse_error"),
        ("GET", "calls/", {"headers": {"Authorization": "Bearer wrong"}}, 401, "authentication_failed"),
        ("DELETE", "", {}, 403, "permission_denied"),
        ("GET", "calls/?cursor=cD14", {}, 404, "not_found"),
        ("GET", "executions/7/", {}, 404, "not_found"),
        ("GET", f"keys/{10**30}/", {}, 404, "not_found"),
        ("POST", "keys", {}, 404, "not_found"),
        ("PUT", "policies/default/", {}, 405, "method_not_allowed"),
        ("POST", "keys/", {"data": {"name": "form"}}, 415, "unsupported_media_type"),
        ("POST", "sources/", {"content": "x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "parse_error"),
        *(
            ("POST", "policies/", {"content": text, "headers": JSON}, 400, "parse_error")
            for text in ("{", "[]", '{"a": NaN}', r'{"\ud800": 1}', b"\xff", '{"rules":' + "[" * 900 + "]" * 900 + "}")
        ),
    ]
    for method, path, options, status, code in requests:
        response = admin.request(method, path, **options)
        assert (response.status_code, response.json()["error"]["code"]) == (status, code), (method, path)
        assert response.json()["error"]["message"]


def test_a_body_in_chunks_is_read(admin):
    response = admin.patch("policies/default/", content=iter([b'{"timeout_ms"', b": 500}"]), headers=JSON)
    assert response.json()["timeout_ms"] == 500


@pytest.mark.parametrize(
    ("failure", "status", "code"), [(RuntimeError, 500, "internal_error"), (None, 503, "unavailable")]
)
def test_the_servers_own_failure_keeps_the_shape_and_its_details(tenant, monkeypatch, failure, status, code):
    from django.db import OperationalError
    from django.test import Client

    def fail(*args):
        raise (failure or OperationalError)("a private detail")

    monkeypatch.setattr("sandbox.api.history.readable", fail)
    response = Client(HTTP_HOST="127.0.0.1").get(f"/api/v1/tenants/{tenant.slug}/calls/", headers=tenant.headers)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert "private" not in response.text
