"""Carries an HTTP+SSE message to the node that holds its stream. The message's address names that node."""

from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from codemode_platform.gateway.access import CALLER, refusal
from sandbox.cluster.link import Link
from sandbox.cluster.parcels import Parcel, Parcels
from tenants.callers import Caller

_TOPIC = "sse"
_CREDENTIALS = (b"authorization", b"cookie")


class _Post(msgspec.Struct):
    caller: Caller
    method: str
    path: str
    query: bytes
    headers: list[tuple[bytes, bytes]]
    body: bytes


class Relay:
    def __init__(self, link: Link, deliver: ASGIApp) -> None:
        self._link = link
        self._parcels = Parcels(link)
        self._deliver = deliver
        link.answerers[_TOPIC] = self._take

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        node = scope["url_route"]["kwargs"].get("node") or self._link.node
        if node == self._link.node:
            await self._deliver(scope, receive, send)
            return
        try:
            body = await Request(scope, receive).body()
        except ClientDisconnect:
            return
        headers = [(name, value) for name, value in scope["headers"] if name not in _CREDENTIALS]
        post = _Post(scope[CALLER], scope["method"], scope["path"], scope["query_string"], headers, body)
        await (await self._forward(post, node))(scope, receive, send)

    async def _forward(self, post: _Post, node: str) -> Response:
        is_listening = await self._link.is_listening(node)
        if is_listening is False:
            return Response("Could not find session", 404)
        if is_listening and (parcel := await self._parcels.leave(post, len(post.body))):
            if answer := (await self._link.ask(_TOPIC, parcel, node)).get(node):
                status, text = answer
                return Response(text, status)
            if not await self._parcels.withdraw(parcel):
                return refusal(504, "The node that holds this stream did not answer. The message may have reached it.")
        problem = "The message was not delivered: the node that holds this stream cannot be reached. Retry shortly."
        return refusal(503, problem, {"Retry-After": "1"})

    async def _take(self, data: Any) -> tuple[int, str] | None:
        """The SDK checks here, as for any message, that the session is this caller's."""
        post = await self._parcels.take(msgspec.convert(data, Parcel), _Post)
        if post is None:
            return None
        sent: list[Message] = []
        scope = {"type": "http", "method": post.method, "path": post.path, "query_string": post.query}

        async def receive() -> Message:
            return {"type": "http.request", "body": post.body}

        async def send(message: Message) -> None:
            sent.append(message)

        await self._deliver({**scope, "headers": post.headers, CALLER: post.caller}, receive, send)
        return sent[0]["status"], sent[1]["body"].decode()
