"""`foldry serve`: the API, a worker and Redis, started and stopped together."""

import argparse

from foldry_cli.flags import add_data_dir_flag


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, default=8000, help="The port; 8000 by default, and 0 picks a free one.")
    add("--host", default="127.0.0.1", help="The address to listen on; loopback by default.")
    add_data_dir_flag(parser)
    add("--no-worker", action="store_true", help="Leave the jobs to `foldry worker`.")


def run(arguments: argparse.Namespace) -> None:
    from foldry_cli.serving import serve

    serve(arguments.host, arguments.port, arguments.data_dir, with_worker=not arguments.no_worker)
