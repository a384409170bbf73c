"""A real S3 server, SeaweedFS, on loopback."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path

import platformdirs
from obstore.exceptions import BaseError
from obstore.store import S3Store

from foldry_cli import conda_forge
from tests.faults.site import free_ports
from tests.service import PATIENCE, eventually

BUCKET, KEY_ID, SECRET = "models", "id-of-the-tests", "secret-of-the-tests"
_ROLES = ("master", "volume", "filer", "s3")


class Seaweed:
    def __init__(self, site):
        prefix = platformdirs.user_cache_path("foldry-tests") / "seaweedfs"
        weed, folder = conda_forge.installed(prefix, ["seaweedfs"], "bin/weed"), site.folder
        # Without the right to make buckets, which SeaweedFS would do unasked.
        user = {"name": "tests", "actions": ["Read", "Write", "List"]}
        user["credentials"] = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        names = [f"{role}.port{kind}" for role in _ROLES for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        flags = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "volume.minFreeSpace": "0",
            "filer.localSocket": folder / "filer",
            "s3": "true",
            "s3.config": folder / "users.json",
            "s3.localSocket": folder / "s3",
            "s3.port.iceberg": 0,
        }
        for name, port in ports.items():  # It has no flag for these, and leaves them behind.
            leftover = Path(f"/tmp/seaweedfs-{name.replace('.port.', '-')}-{port}.sock")
            site.callback(leftover.unlink, missing_ok=True)
        words = [f"-{name}={value}" for name, value in flags.items()]
        self.part = site.start(weed, "server", *words, cwd=folder, env={})
        self.part.says("Start Seaweed S3 API Server")
        master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        filer = f"-filer=127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}"
        subprocess.run(
            [weed, "shell", master, filer],
            input=f"s3.bucket.create -name {BUCKET}".encode(),
            env={},
            cwd=folder,
            check=True,
            timeout=PATIENCE,
        )
        self.settings = {
            "AWS_ENDPOINT": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        config = {name.lower(): value for name, value in self.settings.items()}
        self._bucket = S3Store(BUCKET, config=config, client_options={"allow_http": True})
        eventually(self._takes_files)

    def _takes_files(self):
        """A new server stalls for some seconds on one of its first writes."""
        with suppress(BaseError):
            return [self._bucket.put(f"first/{n}", b"x" * 5000) for n in range(4)]

    def lose(self, prefix):
        self._bucket.delete([each["path"] for each in self._bucket.list(prefix).collect()])

    def sizes(self, prefix):
        return sorted(each["size"] for each in self._bucket.list(prefix).collect())
