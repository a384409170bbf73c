"""Follows a job's server-sent events, over as many connections as it takes."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import httpx

from foldry_cli.client.connection import DROPPED, Connection, parse
from foldry_schemas.job import Job
from foldry_schemas.progress import Progress

OnProgress = Callable[[Progress], None]


class Follower:
    """Passes each step on once, though every connection replays them all."""

    def __init__(self, on_progress: OnProgress) -> None:
        self._on_progress = on_progress
        self._told: list[Progress] = []

    def tell(self, index: int, step: Progress) -> None:
        if self._told[index : index + 1] != [step]:
            self._told[index:] = [step]
            self._on_progress(step)

    def listen(self, connection: Connection, route: str, job: Job) -> Job:
        """The job as last heard of, once the stream ends, breaks, or idles in the queue."""
        event, steps = b"", 0
        with connection.stream("GET", route) as response, suppress(*DROPPED):
            for line in _lines(response):
                field, _, value = line.partition(b": ")
                if field == b"event":
                    event = value
                elif (field, event) == (b"data", b"progress"):
                    self.tell(steps, parse(Progress, value))
                    steps += 1
                elif (field, event) == (b"data", b"status"):
                    job = parse(Job, value)
                elif line.startswith(b":") and job.status == "queued":
                    break  # The caller tells the user of a notice, if one has come up.
        return job


def _lines(response: httpx.Response) -> Iterator[bytes]:
    """Unlike `iter_lines`, this does not break at Unicode's separators, which names may hold."""
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
