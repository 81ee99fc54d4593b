"""A node's link to Redis. Nothing here waits long or raises Redis's errors: a node can serve without it."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from redis import RedisError
from redis.asyncio import BlockingConnectionPool, Redis

from tenants.encryption import DecryptionError, decrypt, encrypt
from tenants.tasks import spawn

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

TIMEOUT_S = 1
PING_INTERVAL_S = 0.5
SILENCE_S = 3  # after which the subscription's connection counts as lost
ANSWER_WAIT_S = 3
REJOIN_WAIT_S = 2  # a node whose link dropped for a moment is back by then
REJOIN_POLL_S = 0.1
MAX_CONNECTIONS = 16

_EVERY_NODE = "all"
_ANSWER = "answer"


class _Message(msgspec.Struct):
    topic: str
    id: str
    sender: str
    body: Any


class Link:
    def __init__(self, url: str) -> None:
        self.node = uuid.uuid4().hex
        self.is_up = True
        self.answerers: dict[str, Callable[[Any], Awaitable[Any]]] = {}  # by topic
        self.wakeups: dict[str, asyncio.Event] = {}  # set when their name is published to this node's `wake` channel
        pool = BlockingConnectionPool.from_url(url, max_connections=MAX_CONNECTIONS, decode_responses=True, protocol=2)
        self.redis = Redis.from_pool(pool)
        # Unlike keys, channels are shared by all of a server's databases.
        self.prefix = f"codemode:{pool.connection_kwargs.get('db', 0)}"
        self._answers: dict[str, asyncio.Queue[_Message]] = {}
        self._was_tried = asyncio.Event()
        self._commands: set[asyncio.Task[Any]] = set()

    async def start(self) -> None:
        self._listening = spawn(self._listen_forever())
        await self._was_tried.wait()

    async def close(self) -> None:
        self._listening.cancel()
        await asyncio.wait([self._listening, *self._commands], timeout=TIMEOUT_S)
        with suppress(RedisError, OSError):
            await self.redis.aclose()

    async def attempt(self, command: Callable[[], Awaitable[Result]]) -> Result | None:
        """None if Redis fails, and at once while it is known to be down."""
        if not self.is_up:
            return None
        # In a task of its own, since a command that is cancelled halfway costs its connection.
        task = spawn(self._attempt(command))
        self._commands.add(task)
        task.add_done_callback(self._commands.discard)
        return await asyncio.shield(task)

    async def ask(self, topic: str, body: object, node: str = _EVERY_NODE) -> dict[str, Any]:
        """The answers that come in time, by node. `body` must be small: anything else goes as a parcel."""
        question = _Message(topic, uuid.uuid4().hex, self.node, body)
        arriving = self._answers[question.id] = asyncio.Queue()
        answers: dict[str, Any] = {}
        try:
            listeners = await self._send(node, question)
            with suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_WAIT_S):
                    while len(answers) < (listeners or 0) and node not in answers:
                        answer = await arriving.get()
                        answers[answer.sender] = answer.body
        finally:
            del self._answers[question.id]
        return answers

    async def is_listening(self, node: str) -> bool | None:
        """Gives it time to rejoin. None if Redis failed."""
        gives_up_at = time.monotonic() + REJOIN_WAIT_S
        while counts := await self.attempt(lambda: self.redis.pubsub_numsub(self._channel(node))):
            [(_, listeners)] = counts
            if listeners or time.monotonic() >= gives_up_at:
                return bool(listeners)
            await asyncio.sleep(REJOIN_POLL_S)
        return None

    def _channel(self, node: str) -> str:
        return f"{self.prefix}:to:{node}"

    async def _send(self, node: str, message: _Message) -> int | None:
        # Encrypted, so that access to Redis is not enough to read a message or to forge one.
        return await self.attempt(lambda: self.redis.publish(self._channel(node), encrypt(message)))

    async def _attempt(self, command: Callable[[], Awaitable[Result]]) -> Result | None:
        try:
            async with asyncio.timeout(TIMEOUT_S):
                return await command()
        except (RedisError, OSError) as error:
            self._note_down(error)
            return None

    async def _listen_forever(self) -> None:
        while True:
            try:
                await self._listen()
            except Exception as error:
                self._note_down(error)
            self._was_tried.set()
            await asyncio.sleep(PING_INTERVAL_S)

    async def _listen(self) -> None:
        wake = f"{self.prefix}:wake:{self.node}"
        await self.redis.connection_pool.disconnect(inuse_connections=False)  # they would each fail once
        async with self.redis.pubsub() as channels, asyncio.timeout(SILENCE_S) as silence:
            await channels.subscribe(self._channel(_EVERY_NODE), self._channel(self.node), wake)
            pinged_at = 0.0
            while True:
                if time.monotonic() - pinged_at >= PING_INTERVAL_S:
                    pinged_at = time.monotonic()
                    await channels.ping()
                if not (heard := await channels.get_message(timeout=PING_INTERVAL_S)):
                    continue
                silence.reschedule(asyncio.get_running_loop().time() + SILENCE_S)
                if heard["type"] == "pong":
                    self._note_up()
                elif heard["type"] == "message" and heard["channel"] != wake:
                    self._receive(heard["data"])
                elif wakeup := self.wakeups.get(heard["data"]):
                    wakeup.set()

    def _receive(self, data: str) -> None:
        try:
            message: _Message = decrypt(data, _Message)
        except DecryptionError:
            logger.warning("A message in Redis is not under this node's CODEMODE_SECRET_KEY, and was ignored")
            return
        if message.topic != _ANSWER:
            spawn(self._answer(message))
        elif arriving := self._answers.get(message.id):
            arriving.put_nowait(message)

    async def _answer(self, question: _Message) -> None:
        answerer = self.answerers.get(question.topic)
        body = await answerer(question.body) if answerer else None
        await self._send(question.sender, _Message(_ANSWER, question.id, self.node, body))

    def _note_up(self) -> None:
        if not self.is_up:
            logger.warning("Redis answers again")
        self.is_up = True
        self._was_tried.set()

    def _note_down(self, error: Exception) -> None:
        if self.is_up:
            logger.warning("Redis is unavailable, so limits count on this node alone: %s", str(error) or "no answer")
        self.is_up = False
