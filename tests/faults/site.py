"""A service whose parts can be killed, frozen and started again."""

import re
import resource
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime

import httpx
import psutil

from foldry_cli.redis_program import find_redis
from foldry_store import keys
from foldry_store.connection import UNREACHABLE, connect
from tests.models import assert_is_optimized_layer
from tests.service import FOLDRY, PATIENCE, Server, all_gone, environment, eventually


class Part:
    """A process whose log is read as it comes."""

    def __init__(self, command, **popen):
        self.popen = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **popen,
        )
        self.process, self.log = psutil.Process(self.popen.pid), ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.popen.stdout as lines:
            for line in lines:
                self.log += line

    def says(self, pattern):
        eventually(lambda: re.search(pattern, self.log) or not self._reader.is_alive())
        match = re.search(pattern, self.log)
        assert match, self.log
        return match

    def family(self):
        return [self.process, *self.process.children(recursive=True)]

    def job_process(self):
        """The process that the fork server has started for the job under way."""
        jobs = [job for child in self.process.children() for job in child.children()]
        return max(jobs, key=psutil.Process.create_time)

    def exit_code(self):
        code = self.popen.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return code

    def kill(self):
        """Returns once nothing that it started is left."""
        if self.popen.poll() is None:
            family = self.family()
            self.popen.kill()
            eventually(lambda: all_gone(family))
        self.exit_code()


class Site(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.data_dir = folder, folder / "data"
        self.settings, self.parts = {}, []

    def start(self, *command, **popen):
        self.parts.append(part := Part(command, **popen))
        self.callback(part.kill)
        return part

    def foldry(self, *words, data_dir=None, **settings):
        inherited = {k: v for k, v in environment().items() if not k.startswith("AWS_")}
        env = inherited | self.settings | settings
        return self.start(FOLDRY, *words, "--data-dir", data_dir or self.data_dir, env=env)

    def serve(self, *flags, **settings):
        """The server's part; `self.api` talks to it from now on."""
        part = self.foldry("serve", "--port", 0, *flags, **settings)
        url = part.says(r"Serving on (\S+)")[1]
        http = self.enter_context(httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False))
        self.api = Server(part.popen, url, self.data_dir, http)
        return part

    def worker(self, *flags, **settings):
        part = self.foldry("worker", *flags, **settings)
        part.says("Waiting for .* jobs")
        return part

    def redis(self, appendonly="yes"):
        """One that Foldry does not look after."""
        url = self.settings["FOLDRY_REDIS_URL"] = f"unix://{self.folder}/s"
        flags = ["--port", 0, "--unixsocket", "s", "--appendonly", appendonly, "--save", ""]
        part = self.start(find_redis(), *flags, "--appendfsync", "always", cwd=self.folder)

        def answers():
            with suppress(*UNREACHABLE), connect(url) as client:
                return client.ping()

        eventually(answers)
        return part

    @property
    def redis_url(self):
        return self.settings.get("FOLDRY_REDIS_URL", f"unix://{self.data_dir}/redis/socket")

    def status(self, job):
        return self.api.job(job, wait=0).get("status")

    def reaches(self, job, status):
        eventually(lambda: self.status(job) == status)

    def is_healthy(self):
        return self.api.http.get("/healthz").is_success

    def error(self, job):
        error = self.api.job(job)["error"]
        assert error
        return f"{error['code']}: {error['detail']}"

    def assert_succeeds(self, job):
        eventually(lambda: self.status(job) in ("succeeded", "failed", "cancelled"))
        response = self.api.http.get(f"{job}/artifact")
        assert response.status_code == 200, response.text
        assert_is_optimized_layer(response.content)

    def assert_all_ended_once(self, *jobs):
        """The totals grow with every write of an ended job, so a second end would show."""
        listed = self.api.http.get("/v1/jobs").json()["items"]
        assert sorted(f"/v1/jobs/{job['id']}" for job in listed) == sorted(jobs)
        assert not {job["status"] for job in listed} & {"queued", "running"}
        with connect(self.redis_url) as client:
            totals = client.hgetall(keys.TOTALS)
        assert sum(float(n) for name, n in totals.items() if name.startswith("jobs:")) == len(jobs)


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def frozen(*processes):
    signal_all(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        signal_all(processes, signal.SIGCONT)


@contextmanager
def files_limited_to(size, processes):
    """Writing past `size` fails as on a full disk, which it would take root to make."""

    def limit(soft):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.rlimit(resource.RLIMIT_FSIZE, (soft, resource.RLIM_INFINITY))

    limit(size)
    try:
        yield
    finally:
        limit(resource.RLIM_INFINITY)


def free_ports(count):
    with ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in taken]
