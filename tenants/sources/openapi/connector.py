"""Sources of kind `openapi`."""

import asyncio

import msgspec
from msgspec.structs import replace
from yarl import URL

from tenants.effects import Effect
from tenants.sources.addresses import origin_of
from tenants.sources.base import MAX_DOCUMENT_BYTES, Bearer, CallError, Connector, Listing, ToolCall, unavailable
from tenants.sources.config import OpenApiConfig, SourceSpec
from tenants.sources.credentials import contract, expand, variables_in
from tenants.sources.egress import MAX_REDIRECTS, GuardedClient
from tenants.sources.http import Response
from tenants.sources.openapi.listing import list_operations
from tenants.sources.openapi.parsing import DocumentError
from tenants.sources.openapi.reply import read_reply
from tenants.sources.openapi.request import build_request
from tenants.sources.openapi.route import Route

_REDIRECTS = (301, 302, 303, 307, 308)


class OpenApiConnector(Connector):
    def __init__(self, spec: SourceSpec, bearer: Bearer | None) -> None:
        super().__init__(spec, bearer)
        assert isinstance(spec.config, OpenApiConfig)
        self._config = spec.config
        self._clients: dict[tuple[str, Bearer | None], GuardedClient] = {}  # by origin

    async def list_tools(self, document: bytes | None) -> Listing:
        name, url = self.spec.name, ""
        try:
            if self._config.document_path is None:
                document, url = await self._fetch_document()
            if document is None:
                raise DocumentError("none is stored")
            credentials = self.spec.credentials
            if self.bearer:  # so that no tool takes a token as an argument
                credentials = replace(credentials, headers=credentials.headers | {"Authorization": ""})
            listing = await asyncio.to_thread(list_operations, name, self._config, credentials, document, url)
            secrets = self.spec.url_secrets
            return await asyncio.to_thread(_without_secrets, listing, secrets) if secrets else listing
        except DocumentError as error:
            raise CallError("upstream_unavailable", f"The document of source {name} is unusable: {error}.") from None

    async def call(self, call: ToolCall) -> bytes:
        secrets = self.spec.url_secrets
        route = msgspec.convert(expand(call.route, secrets) if secrets else call.route, Route)
        # A source with credentials always has a base_url, so no document's server ever receives them.
        base_url = self._config.base_url or route.server
        if not base_url:
            raise unavailable(self.spec.name, "it has no base_url, and has not been synced since it lost it")
        request = build_request(route, base_url, self.spec.credentials, call.arguments)
        url, client, may_write = request.url, self._client(request.url, self.bearer), call.effect is not Effect.READ
        # Only these two statuses say that nothing was done yet, and that the same request is wanted elsewhere.
        repeats_on = (307, 308) if may_write or request.method not in ("GET", "HEAD") else _REDIRECTS
        for _ in range(MAX_REDIRECTS + 1):
            async with client.request(request.method, url, request.headers, request.body, follow=False) as response:
                target = _redirect(response) if response.status in repeats_on else None
                if target is None or _origin(target) != _origin(url):
                    return await read_reply(client, response, may_write=may_write)
                url = target
        raise CallError("tool_error", "The API redirects in a loop.")

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    def _client(self, url: URL, bearer: Bearer | None) -> GuardedClient:
        if (key := (_origin(url), bearer)) not in self._clients:
            self._clients[key] = GuardedClient(self.spec.name, str(url), self.spec.egress_allow, bearer)
        return self._clients[key]

    async def _fetch_document(self) -> tuple[bytes, str]:
        """Also returns the address that it was found at."""
        url, base_url = URL(self._config.spec), self._config.base_url
        is_trusted, wants_token = True, False  # most documents are public, and are read before anyone has connected
        for _ in range(MAX_REDIRECTS + 1):
            # Once another host has had a say in the address, it is not asked with credentials.
            is_trusted = is_trusted and base_url is not None and _origin(url) == _origin(URL(base_url))
            headers = self.spec.credentials.headers if is_trusted else {}
            client = self._client(url, self.bearer if is_trusted and wants_token else None)
            async with client.request("GET", url, headers, follow=False) as response:
                if response.status == 200:
                    return await _read_document(client, response), str(url)
                if response.status in (401, 403) and self.bearer and is_trusted and not wants_token:
                    wants_token = True
                    continue
                if response.status not in _REDIRECTS or (target := _redirect(response)) is None:
                    raise unavailable(self.spec.name, f"its document's address answers HTTP {response.status}")
                url = target
        raise unavailable(self.spec.name, "its document's address redirects in a loop")


def _without_secrets(listing: Listing, secrets: dict[str, str]) -> Listing:
    """Routes are stored in the clear, and a server that is relative to the document repeats its path."""
    for tool in listing.tools:
        if named := secrets.keys() & variables_in(tool.route):  # a call would put the secret there
            raise DocumentError(f"{tool.own_name} holds ${{{min(named)}}}, which stands for a secret of the source")
    return replace(listing, tools=[replace(tool, route=contract(tool.route, secrets)) for tool in listing.tools])


async def _read_document(client: GuardedClient, response: Response) -> bytes:
    try:
        return await client.read(response, MAX_DOCUMENT_BYTES)
    except CallError:
        raise DocumentError(f"it is over {MAX_DOCUMENT_BYTES >> 20} MiB") from None


def _origin(url: URL) -> str:
    return origin_of(str(url))


def _redirect(response: Response) -> URL | None:
    try:
        target = response.url.join(URL(response.headers["Location"]))
    except (KeyError, ValueError):
        return None
    return target.with_user(None) if target.scheme in ("http", "https") and target.host else None
