"""HTTP+SSE by hand, so that each message can go to any node of a cluster."""

import json
from contextlib import contextmanager

from tests.support.platform import MCP_HEADERS, http

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@contextmanager
def sse_session(tenant):
    """The path for its messages, and the messages that it gets."""
    with http.stream("GET", f"{tenant.platform.url}/t/{tenant.slug}/sse", headers=tenant.headers) as stream:
        events = (line.removeprefix("data: ") for line in stream.iter_lines() if line.startswith("data: "))
        yield next(events), map(json.loads, events)


def post(tenant, path, message):
    return http.post(tenant.platform.url + path, json=message, headers=MCP_HEADERS | tenant.headers).status_code


def redis_is(state, nodes):
    return all(http.get(f"{node.url}/readyz").raise_for_status().json()["redis"] == state for node in nodes)
