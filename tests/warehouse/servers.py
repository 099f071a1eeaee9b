"""Real servers for tests. Each listens on loopback only, and can be stopped and started again."""

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress

import pytest
from pyarrow import fs

ACCESS_KEY, SECRET_KEY, REGION = "dummy-access-key", "dummy-secret-key", "us-east-1"
_STARTUP_TIMEOUT_SECONDS = 180


def find_free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


class Server:
    """A process of `command`, which is ready once `is_ready()` is true."""

    def __init__(self, command, log_path, is_ready):
        self._command, self._log_path, self._is_ready = list(map(str, command)), log_path, is_ready
        self._process = None

    def start_process(self):
        with self._log_path.open("w") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self._log_path.parent
            )
        deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                if self._is_ready():
                    return
            time.sleep(0.2)
        self.kill_process()
        pytest.fail(f"{self._command[0]} did not start:\n{self._log_path.read_text()[-5000:]}")

    def kill_process(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def __enter__(self):
        try:
            self.start_process()
        except BaseException:
            self.kill_process()
            raise
        return self

    def __exit__(self, *_):
        self.kill_process()


def create_s3_environment(port):
    """Return the variables that confine every S3 client to the loopback `port`."""
    endpoint = f"http://127.0.0.1:{port}"
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_REGION": REGION,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def set_s3_environment(monkeypatch, environment):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)


class S3Server(Server):
    """SeaweedFS, with its data under `directory`. While it is open, the AWS variables point to it."""

    def __init__(self, directory):
        if not shutil.which("weed"):
            pytest.skip("SeaweedFS is not on the PATH; scripts/test installs it")
        services = [
            f"{name}.port{suffix}" for name in ("s3", "master", "volume", "filer") for suffix in ("", ".grpc")
        ]
        ports = dict(zip(services, find_free_ports(len(services)), strict=True))
        self.environment = create_s3_environment(ports["s3.port"])
        self.endpoint = self.environment["AWS_ENDPOINT_URL"]
        self._monkeypatch = pytest.MonkeyPatch()
        identity = {
            "name": "tests",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "List", "Write"],
        }
        (directory / "identities.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-filer", "-s3", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-s3.config=identities.json"),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=100"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        super().__init__(command, directory / "weed.log", self._write_probe)

    def __enter__(self):
        set_s3_environment(self._monkeypatch, self.environment)
        self.client = fs.S3FileSystem(
            endpoint_override=self.endpoint,
            region=REGION,
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            allow_bucket_creation=True,
            allow_delayed_open=True,
            connect_timeout=60,
            request_timeout=60,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )
        return super().__enter__()

    def __exit__(self, *_):
        self.kill_process()
        self._monkeypatch.undo()

    def generate_prefix(self):
        return f"s3://shop/{uuid.uuid4().hex}"

    def upload_directory(self, directory):
        """Copy the local `directory` to a new prefix, and return that."""
        prefix = self.generate_prefix()
        for path in directory.rglob("*"):
            if path.is_file():
                self.write_object(f"{prefix}/{path.relative_to(directory)}", path.read_bytes())
        return prefix

    def write_object(self, path, content):
        with self.client.open_output_stream(path.removeprefix("s3://"), compression=None) as stream:
            stream.write(content)

    def download_directory(self, prefix, directory):
        """Copy the objects under `prefix` to the new local `directory`, and return that."""
        name = prefix.partition("://")[2]
        for status in self.client.get_file_info(fs.FileSelector(name, recursive=True)):
            if status.is_file:
                path = directory / status.path.removeprefix(f"{name}/")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.client.open_input_file(status.path).read())
        return directory

    def _write_probe(self):
        self.client.create_dir("shop")
        self.write_object("s3://shop/probe", b"x" * 4096)
        return True
