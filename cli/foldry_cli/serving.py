"""Starts the service's parts in order, and stops them in reverse."""

import errno
import ipaddress
import socket
from contextlib import ExitStack
from pathlib import Path

from foldry_app.server import Server
from foldry_app.service import Service
from foldry_cli import daemon, private_redis
from foldry_schemas.problem import ServiceError
from foldry_store.changes import Changes
from foldry_store.settings import Settings
from foldry_store.store import Store


def serve(host: str, port: int, data_dir: Path | None, *, with_worker: bool) -> None:
    settings = Settings.load(data_dir=data_dir)
    with daemon.until_stopped(), ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        redis_url = settings.redis_url or stack.enter_context(
            private_redis.running(settings.data_dir)
        )
        daemon.check_redis(redis_url)
        if with_worker:
            stack.enter_context(daemon.running_worker(redis_url, settings))
        server = Server(Service(Store(redis_url, settings), Changes(redis_url), settings))
        _announce(listener, settings)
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


def _announce(listener: socket.socket, settings: Settings) -> None:
    host, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(host).is_loopback:
        daemon.log.warning("Foldry has no access control: whoever can reach %s can run jobs", host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    daemon.log.info("Serving on %s (API docs at /docs, data in %s)", url, settings.data_dir)
