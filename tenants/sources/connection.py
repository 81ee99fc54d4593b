"""What holds for a source of any kind: reads are retried, credentials never come back out, results are bounded."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from traceback import format_exception
from typing import TypeVar

import msgspec
from django.utils.module_loading import import_string

from tenants.effects import Effect
from tenants.redaction import CredentialFilter
from tenants.sources.base import MAX_RESULT_BYTES, Bearer, CallError, Connector, Listing, ToolCall, result_too_large
from tenants.sources.config import SourceSpec
from tenants.sources.health import Health
from tenants.sources.oauth.accounts import Account, sign_in_needed
from tenants.tasks import spawn

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

BEARER = "tenants.sources.oauth.tokens.AccountTokens"  # it loads the SDK, which most commands do without
MAX_ERROR_CHARS = 2000
RETRY_PAUSES_S = (0.1, 0.4, 1.0)
MAX_RETRY_AFTER_S = 10  # a longer wait is the model's to decide on
MAX_WATCH_PAUSE_S = 60


class Connection:
    """With OAuth it serves one account, so that no token, session or state of health passes between people."""

    def __init__(
        self, spec: SourceSpec, account: Account | None = None, on_health: Callable[[str], None] = lambda problem: None
    ) -> None:
        self.spec = spec
        self.account = account
        self.used_at = time.monotonic()
        self._bearer: Bearer | None = import_string(BEARER)(spec, account) if spec.oauth else None
        self._own_filter = CredentialFilter(spec.named_values())
        self._health = Health(on_health)
        self._watching: asyncio.Task[None] | None = None
        self._users = 0
        self._retired = False

    @property
    def _filter(self) -> CredentialFilter:
        return self._bearer.filter if self._bearer else self._own_filter

    @cached_property
    def _connector(self) -> Connector:
        connector: Connector = import_string(self.spec.config.connector)(self.spec, self._bearer)
        return connector

    async def list_tools(self, document: bytes | None) -> Listing:
        return await self._use(self._list_tools(document))

    async def call(self, call: ToolCall) -> bytes:
        self._health.admit()
        return await self._use(self._call_and_retry(call))

    def watch(self, on_change: Callable[[], None]) -> None:
        self._watching = spawn(self._watch_forever(on_change))

    def retire(self) -> None:
        """Close once the calls under way have ended: a change of settings must not abort a write."""
        self._retired = True
        if not self._users:
            spawn(self.close())

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        if connector := vars(self).pop("_connector", None):
            await connector.close()
        if self._bearer:
            await self._bearer.close()

    async def _list_tools(self, document: bytes | None) -> Listing:
        if self._bearer:
            await self._bearer.check()
        listing = await self._connector.list_tools(document)
        listed = msgspec.json.encode(listing)
        filtered = self._filter.json(listed)
        return listing if filtered is listed else msgspec.json.decode(filtered, type=Listing)

    async def _call_and_retry(self, call: ToolCall) -> bytes:
        pauses = iter(RETRY_PAUSES_S if call.effect is Effect.READ else ())
        while True:
            began = time.monotonic()
            try:
                result = await self._connector.call(call)
            except CallError as error:
                if error.code == "authorization_required":
                    raise sign_in_needed(self.spec, call.caller) from None
                pause = self._pause_before_retry(error, next(pauses, None))
                if pause is None:
                    self._note_failure(error, time.monotonic() - began)
                    raise
                await asyncio.sleep(pause)
            else:
                self._health.note_answer()
                return self._cleaned(result)

    def _cleaned(self, result: bytes) -> bytes:
        if len(result) > MAX_RESULT_BYTES:
            raise result_too_large()
        if not result.isascii():
            result = result.decode(errors="replace").encode()  # one bad byte should not cost the whole result
        return self._filter.json(result)

    def _pause_before_retry(self, error: CallError, backoff_s: float | None) -> float | None:
        if backoff_s is None or error.retry_after_s is None or error.retry_after_s > MAX_RETRY_AFTER_S:
            return None
        if self._health.problem and not error.retry_after_s:
            return None  # it was down already
        return max(error.retry_after_s, backoff_s * random.uniform(0.8, 1.2))

    def _note_failure(self, error: CallError, took_s: float) -> None:
        if error.code == "upstream_unavailable":
            self._health.note_failure(self._filtered(error), took_s)
        elif error.code == "tool_error":
            self._health.note_answer()

    async def _watch_forever(self, on_change: Callable[[], None]) -> None:
        await asyncio.to_thread(import_string, self.spec.config.connector)  # its client library loads slowly
        pause = 0.5
        while True:
            began = time.monotonic()
            with suppress(CallError):
                if not await self._connector.watch(on_change):
                    return
            pause = 0.5 if time.monotonic() - began > MAX_WATCH_PAUSE_S else min(2 * pause, MAX_WATCH_PAUSE_S)
            await asyncio.sleep(pause)

    def _filtered(self, error: CallError) -> CallError:
        wait = f" It asks for a pause of {error.retry_after_s:.0f} s." if error.retry_after_s else ""
        return CallError(error.code, self._filter.text(error.message)[:MAX_ERROR_CHARS] + wait, in_doubt=error.in_doubt)

    async def _use(self, work: Awaitable[Result]) -> Result:
        self._users += 1
        try:
            return await work
        except CallError as error:
            raise self._filtered(error) from None
        except Exception as error:
            # Its text could hold anything, so the script learns only its type.
            logger.error("Source %s failed: %s", self.spec.name, self._filter.text("".join(format_exception(error))))
            message = f"Source {self.spec.name} failed with {type(error).__name__}. The server's log has the details."
            raise CallError("tool_error", message, in_doubt=True) from None
        finally:
            self._users -= 1
            self.used_at = time.monotonic()
            if self._retired:
                self.retire()
