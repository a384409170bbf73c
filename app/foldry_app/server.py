"""Serves the API with uvicorn."""

import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import uvicorn

from foldry_app.app import create_app
from foldry_store.changes import Changes
from foldry_store.store import Store

_SECONDS_FOR_TRANSFERS = 5


class Server(uvicorn.Server):
    """Serves until `should_stop`, and then first answers the callers who wait for jobs."""

    def __init__(self, store: Store, changes: Changes, should_stop: Callable[[], bool]) -> None:
        config = uvicorn.Config(
            create_app(store, changes),
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SECONDS_FOR_TRANSFERS,
            # Longer than clients keep a connection, or one could close as it is used again.
            timeout_keep_alive=75,
        )
        super().__init__(config)
        self._changes, self._should_stop = changes, should_stop

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._should_stop()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._changes.close()
        await super().shutdown(sockets)
