"""A real S3 server, on loopback, with credentials on and its telemetry off."""

import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import time

from pyarrow import fs

from fleetbench.plumbing.child import prctl

BUCKET = "fleet"
_PR_SET_PDEATHSIG = 1
_START_S = 120


class Seaweed:
    def __init__(self, program, folder):
        self.secret = secrets.token_hex(20)
        rights = {"writer": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}
        identities = [
            {"name": who, "actions": may, "credentials": [self._key(who)]}
            for who, may in rights.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        parts = ("master", "volume", "filer", "s3")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        settings = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint = f"http://127.0.0.1:{settings['s3.port']}"
        settings |= {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": folder,
            "master.telemetry": "false",
            "master.raftHashicorp": "true",  # it elects itself sooner
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        self._log = folder / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [program, "server", *(f"-{name}={value}" for name, value in settings.items())],
                cwd=folder,
                env={"HOME": str(folder), "TMPDIR": str(folder)},
                stdout=log,
                stderr=log,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "writer",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "*",
        }

    def client(self):
        """For looking behind the store's back. Call it with `environment` set."""
        return fs.S3FileSystem(
            access_key="writer",
            secret_key=self.secret,
            region="us-east-1",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )

    def wait(self):
        client, deadline = self.client(), time.monotonic() + _START_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                client.create_dir(BUCKET)
                with client.open_output_stream(f"{BUCKET}/up") as stream:
                    stream.write(b"up")
                return
            time.sleep(0.2)
        raise TimeoutError(self._log.read_text()[-2000:])

    def close(self):
        self.process.kill()
        self.process.wait()

    def _key(self, who):
        return {"accessKey": who, "secretKey": self.secret}


def free_ports(count):
    with contextlib.ExitStack() as held:
        taken = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in taken]
