"""Starts the service's parts in order, and stops them in reverse."""

import errno
import ipaddress
import socket
from contextlib import ExitStack
from pathlib import Path

from foldry_app.server import Server
from foldry_cli import daemon, private_redis
from foldry_schemas.problem import ServiceError
from foldry_store.changes import Changes
from foldry_store.settings import Settings
from foldry_store.store import Store
from foldry_store.upkeep import upkeep
from foldry_workers.worker import Worker


def serve(host: str, port: int, data_dir: Path | None, *, with_worker: bool) -> None:
    settings = Settings.load(data_dir=data_dir)
    with daemon.until_stopped(settings) as shutdown, ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        address, port = listener.getsockname()[:2]
        if not (settings.api_keys or ipaddress.ip_address(address).is_loopback):
            raise ServiceError(
                "invalid-options",
                f"Others can reach {address}, so the server needs API keys. "
                "Set FOLDRY_API_KEYS=NAME:KEY, with a key from `openssl rand -hex 24`.",
            )
        redis_url = settings.redis_url or stack.enter_context(
            private_redis.running(settings.data_dir)
        )
        daemon.check_redis(redis_url)
        store = Store(redis_url, settings)
        stack.enter_context(upkeep(store))
        worker = stack.enter_context(Worker(store, "cpu").running()) if with_worker else None
        server = Server(store, Changes(redis_url), shutdown.is_due)
        shutdown.started(worker)
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        daemon.log.info(
            "Serving on %s (dashboard at /, API docs at /docs, data in %s)", url, settings.data_dir
        )
        server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    """Take the port first, so that a busy one is reported before anything else has started."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        busy = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        message = (
            f"Port {port} is in use; choose another with --port."
            if busy
            else f"Cannot listen on {host}:{port}: {error}. Check --host and --port."
        )
        raise ServiceError("unavailable", message) from None
    # Connections inherit it. Without it, a small answer waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
