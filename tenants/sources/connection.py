"""What holds for a source of any kind: credentials never come back out, and results are bounded."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from traceback import format_exception

import msgspec
from django.utils.module_loading import import_string

from tenants.redaction import CredentialFilter
from tenants.sources.base import MAX_RESULT_BYTES, CallError, Connector, ToolCall, ToolListing, result_too_large
from tenants.sources.config import SourceSpec
from tenants.tasks import spawn

logger = logging.getLogger(__name__)

MAX_ERROR_CHARS = 2000


class Connection:
    def __init__(self, spec: SourceSpec) -> None:
        self.spec = spec
        self._filter = CredentialFilter(spec.credentials.named_values())
        self._users = 0
        self._retired = False

    @cached_property
    def _connector(self) -> Connector:
        connector: Connector = import_string(self.spec.config.connector)(self.spec)
        return connector

    async def list_tools(self) -> list[ToolListing]:
        with self._in_use():
            listed = msgspec.json.encode([asdict(tool) for tool in await self._connector.list_tools()])
            return msgspec.json.decode(self._filter.json(listed), type=list[ToolListing])

    async def call(self, call: ToolCall) -> bytes:
        with self._in_use():
            result = await self._connector.call(call)
            if len(result) > MAX_RESULT_BYTES:
                raise result_too_large()
            if not result.isascii():
                result = result.decode(errors="replace").encode()  # one bad byte should not cost the whole result
            return self._filter.json(result)

    def retire(self) -> None:
        """Close once the calls under way have ended: a change of settings must not abort a write."""
        self._retired = True
        if not self._users:
            spawn(self.close())

    async def close(self) -> None:
        if connector := vars(self).pop("_connector", None):
            await connector.close()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        except CallError as error:
            message = self._filter.text(error.message)[:MAX_ERROR_CHARS]
            raise CallError(error.code, message, in_doubt=error.in_doubt) from None
        except Exception as error:
            # Its text could hold anything, so the script learns only its type.
            logger.error("Source %s failed: %s", self.spec.name, self._filter.text("".join(format_exception(error))))
            message = f"Source {self.spec.name} failed with {type(error).__name__}. The server's log has the details."
            raise CallError("tool_error", message, in_doubt=True) from None
        finally:
            self._users -= 1
            if self._retired:
                self.retire()
