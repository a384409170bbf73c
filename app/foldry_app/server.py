"""Serves the API with uvicorn."""

import socket

import uvicorn

from foldry_app.app import create_app
from foldry_app.service import Service

_SECONDS_FOR_TRANSFERS = 5


class Server(uvicorn.Server):
    """A server that, when it stops, first answers the callers who are waiting for jobs."""

    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SECONDS_FOR_TRANSFERS,
        )
        super().__init__(config)
        self._changes = service.changes

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._changes.close()
        await super().shutdown(sockets)
