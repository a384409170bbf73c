"""`foldry worker`: takes jobs from a service's queue."""

import argparse
import time
from typing import get_args

from foldry_cli.flags import add_data_dir_flag
from foldry_schemas.options import Device


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_dir_flag(parser)
    parser.add_argument(
        "--device", choices=get_args(Device), default="cpu", help="Where to check and time."
    )


def run(arguments: argparse.Namespace) -> None:
    from foldry_cli import daemon, private_redis
    from foldry_store.settings import Settings
    from foldry_store.store import Store
    from foldry_store.upkeep import upkeep
    from foldry_workers.worker import Worker

    settings = Settings.load(data_dir=arguments.data_dir)
    redis_url = settings.redis_url or private_redis.usual_url(settings.data_dir)
    with daemon.until_stopped(settings) as shutdown:
        daemon.check_redis(redis_url)
        store = Store(redis_url, settings)
        with upkeep(store), Worker(store, arguments.device).running() as worker:
            shutdown.started(worker)
            daemon.log.info("Waiting for %s jobs", arguments.device)
            while not shutdown.is_due():
                time.sleep(0.1)
