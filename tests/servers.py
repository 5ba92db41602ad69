"""Real servers for the tests. They listen on loopback only, and contact nobody."""

import json
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.helpers import need, wait_until


@dataclass(frozen=True)
class S3Server:
    port: int
    access_key: str
    secret_key: str

    def client(self):
        """A botocore client that tries each request once."""
        return botocore.session.Session().create_client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            region_name="us-east-1",
            config=Config(retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=20, proxies={}),
        )


@contextmanager
def seaweedfs(folder):
    """An S3 server with no buckets, which refuses unsigned requests. Its data and its log go in `folder`.

    It takes about 20 s to start, so share one between tests.
    """
    need(shutil.which("weed"), "SeaweedFS's weed on PATH")
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    listeners = [f"{part}.{port}" for part in ("master", "volume", "filer", "s3") for port in ("port", "port.grpc")]
    ports = dict(zip(listeners, free_ports(len(listeners)), strict=True))
    server = S3Server(ports["s3.port"], secrets.token_hex(8), secrets.token_hex(16))

    keys = {"accessKey": server.access_key, "secretKey": server.secret_key}
    identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "List", "Tagging", "Write"]}
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        shutil.which("weed"),
        "-logtostderr",
        "server",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        *(f"-{listener}={port}" for listener, port in ports.items()),
        "-master.telemetry=false",
        "-master.raftHashicorp",  # elects itself in a second or two, where the default waits for ten or more
        "-master.electionTimeout=1s",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=1000",  # each bucket takes a volume, and the default is eight in all
        "-volume.minFreeSpace=50MiB",
        "-filer.localSocket=filer.sock",
        "-s3",
        "-s3.localSocket=s3.sock",
        "-s3.config=identities.json",
        "-s3.port.iceberg=0",
    ]
    # Nothing is inherited, since it takes AWS_* and WEED_* as settings.
    environment = {"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    log = folder / "weed.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        for _ in range(2):  # it gives the first bucket room at once, but no other until 15 s after its start
            wait_until(lambda: process.poll() is not None or takes_a_write(server))
        assert process.poll() is None, log.read_text()
        yield server
    finally:
        process.kill()
        process.wait()
        for port in ports.values():  # no option moves these sockets
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()


def takes_a_write(server):
    """Its port opens seconds before it has anywhere to put an object."""
    client, bucket = server.client(), f"ready-{secrets.token_hex(4)}"
    try:
        client.create_bucket(Bucket=bucket)
        try:
            client.put_object(Bucket=bucket, Key="probe", Body=bytes(100_000))
            client.delete_object(Bucket=bucket, Key="probe")
        finally:
            client.delete_bucket(Bucket=bucket)
    except BotoCoreError, ClientError:
        return False
    return True


def free_ports(count):
    """All are held at once, so that no two are the same."""
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
