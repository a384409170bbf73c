import socket
from contextlib import ExitStack, suppress

import psutil

from foldry_cli import private_redis
from tests.service import (
    PATIENCE,
    all_gone,
    eventually,
    foldry,
    press_ctrl_c,
    problem,
    read_until,
    serve,
    started,
)


def test_only_the_api_listens_and_only_on_loopback(server):
    processes = [psutil.Process(server.process.pid), *server.descendants()]
    listening = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            listening += [c for c in process.net_connections() if c.status == "LISTEN"]
    assert [connection.laddr.ip for connection in listening] == ["127.0.0.1"]


def test_ctrl_c_stops_everything_and_a_restart_takes_the_jobs_up_again(tmp_path, files):
    with serve(tmp_path) as server:
        interrupted, waiting = server.start_endless_job(files), server.submit(files.model)
        processes = server.descendants()

        assert press_ctrl_c(server.process) == 0

        eventually(lambda: all_gone(processes))
        log = server.log.result(PATIENCE)
        assert "Job queued" in log.partition("Job running")[2]
        assert "Traceback" not in log

    with serve(tmp_path) as server:
        eventually(lambda: server.job(interrupted, wait=0)["status"] == "running")
        server.http.delete(interrupted)
        assert server.job(waiting)["status"] == "succeeded"


def test_a_killed_server_leaves_no_process_and_loses_no_job(tmp_path, files):
    with serve(tmp_path) as server:
        job = server.start_endless_job(files)
        processes = server.descendants()
        server.process.kill()
        eventually(lambda: all_gone(processes))

    with serve(tmp_path, FOLDRY_JOB_SECONDS="0.1") as server:
        assert server.job(job)["error"]["code"] == "timed-out"


def test_api_worker_and_redis_can_run_apart(tmp_path, files):
    with ExitStack() as redis:
        url = redis.enter_context(private_redis.running(tmp_path / "apart"))
        with serve(tmp_path, "--no-worker", FOLDRY_REDIS_URL=url) as server:
            job = server.submit(files.model)
            assert "foldry worker" in problem(server.http.get("/v1/passes"), 503, "unavailable")

            with started("worker", "--data-dir", tmp_path, FOLDRY_REDIS_URL=url) as worker:
                read_until(worker, "Waiting for cpu jobs")
                assert server.job(job)["status"] == "succeeded"
                assert press_ctrl_c(worker) == 0

            redis.close()
            assert "Redis" in problem(server.http.get("/healthz"), 503, "unavailable")


def test_a_busy_port_is_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = foldry("serve", "--port", taken.getsockname()[1], "--data-dir", tmp_path)
    assert done.returncode == 5
    assert "--port" in done.stderr


def test_two_servers_cannot_share_a_redis_folder(server):
    done = foldry("serve", "--port", 0, "--data-dir", server.data_dir)
    assert done.returncode == 5
    assert "--data-dir" in done.stderr


def test_a_worker_without_a_redis_says_so(tmp_path):
    done = foldry("worker", "--data-dir", tmp_path)
    assert done.returncode == 5
    assert "FOLDRY_REDIS_URL" in done.stderr


def test_a_worker_finds_the_redis_of_a_folder_whose_path_is_too_long_for_a_socket(tmp_path):
    folder = tmp_path / ("long" * 30)
    with private_redis.running(folder) as url:
        assert private_redis.usual_url(folder) == url
