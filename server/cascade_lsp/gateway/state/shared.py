"""Conversations in Redis or Valkey, for replicas. While that is down, each goes on from its local copy."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from redis import RedisError
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as Disconnected

from cascade_lsp.gateway.latch import IDLE_SECONDS, Conversation
from cascade_lsp.gateway.state.local import MAX_UNWRITTEN, LocalStore
from cascade_lsp.gateway.state.store import NEW, Change, decode, encode

log = logging.getLogger(__name__)
PREFIX = "cascade:conversation:"
TIMEOUT_SECONDS = 2
RETRY_SECONDS = 5
# Compare and set. The rules stay in Python, the same for both stores; a loser is told what it lost to.
_SWAP = """
local now = redis.call('GET', KEYS[1]) or ''
if now ~= ARGV[1] then return now end
redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3])
return 1
"""


class SharedStore:
    name = "redis"

    def __init__(self, url: str, local: LocalStore) -> None:
        self.fault: str | None = None
        self._local = local
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=32,
            timeout=TIMEOUT_SECONDS,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            # Once, for a pooled connection that went stale.
            retry=Retry(NoBackoff(), 1, supported_errors=(Disconnected,)),
        )
        self._redis = Redis.from_pool(pool)
        self._swap = self._redis.register_script(_SWAP)
        self._retry_at = 0.0
        self._owed: dict[str, Change] = {}
        """Latches made during an outage, which the other replicas have yet to learn of."""

    async def get(self, key: str, *, touch: bool = True) -> Conversation:
        conversation = await self._attempt(partial(self._get, key, touch))
        if conversation is None:
            return await self._local.get(key, touch=touch)
        if touch and conversation is not NEW:
            self._local.put(key, conversation)
        return conversation

    async def update(self, key: str, change: Change) -> Conversation:
        if conversation := await self._attempt(partial(self._update, key, change)):
            self._local.put(key, conversation)
            return conversation
        conversation = await self._local.update(key, change)
        if conversation.latched_by and len(self._owed) < MAX_UNWRITTEN:
            signal, note = conversation.latched_by, conversation.note
            self._owed[key] = partial(Conversation.latched, signal=signal, note=note)
        return conversation

    async def close(self) -> None:
        await self._redis.aclose()
        await self._local.close()

    async def _get(self, key: str, touch: bool) -> Conversation:
        name = PREFIX + key
        return decode(await (self._redis.getex(name, ex=IDLE_SECONDS) if touch else self._redis.get(name)))

    async def _update(self, key: str, change: Change) -> Conversation:
        found = await self._redis.get(PREFIX + key) or b""
        while True:
            after = change(decode(found))
            found = await self._swap([PREFIX + key], [found, encode(after), IDLE_SECONDS])
            if found == 1:
                return after

    async def _attempt(self, work: Callable[[], Awaitable[Conversation]]) -> Conversation | None:
        if self.fault:
            if time.monotonic() < self._retry_at:
                return None
            self._retry_at = time.monotonic() + RETRY_SECONDS  # One request finds out; the rest do not wait.
        try:
            for key, latch in list(self._owed.items()):
                await self._update(key, latch)
                self._owed.pop(key, None)
            conversation = await work()
        except (RedisError, OSError) as error:
            if not self.fault:
                log.error("The shared state store is down (%s); latches are kept locally meanwhile", error)
            self.fault = f"the shared state store is down: {type(error).__name__}"
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return None
        if self.fault:
            log.warning("The shared state store is back")
            self.fault = None
        return conversation
