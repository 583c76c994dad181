"""A real S3 server on loopback, and a proxy in front of it that can misbehave."""

import contextlib
import http.client
import itertools
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KEY, SECRET, BUCKET = "testkey", "testsecret", "data"
TOOLS = Path(__file__).parents[2] / "build" / "tools" / "bin"


def free_ports(count):
    """Below those that the system hands out, so that no connection takes one in the meantime."""

    def is_free(port):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return True

    lowest = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    # SeaweedFS names sockets in /tmp after its ports, and network namespaces share that folder.
    highest = lowest - 1 - os.getpid() % 500 * 16
    return list(itertools.islice(filter(is_free, range(highest, 1024, -1)), count))


def environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def client(port):
    import botocore.config
    import botocore.session

    config = botocore.config.Config(retries={"total_max_attempts": 1}, signature_version="s3v4")
    return botocore.session.Session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=f"http://127.0.0.1:{port}",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=config,
    )


@contextlib.contextmanager
def seaweedfs(folder):
    """Yields the S3 port."""
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        shutil.which("weed") or TOOLS / "weed",
        "server",
        "-s3",
        f"-dir={folder}",
        f"-s3.config={folder}/s3.json",
    ]
    command += [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-volume.max=64",
        "-master.volumeSizeLimitMB=512",
    ]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with open(folder / "log", "wb") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
    try:
        s3, deadline = client(ports["s3.port"]), time.monotonic() + 300
        while True:
            try:
                with contextlib.suppress(
                    s3.exceptions.BucketAlreadyOwnedByYou, s3.exceptions.BucketAlreadyExists
                ):
                    s3.create_bucket(Bucket=BUCKET)
                s3.put_object(Bucket=BUCKET, Key="ready", Body=b"x" * 10_000)
                break
            except Exception:
                assert time.monotonic() < deadline, (folder / "log").read_text()[-2000:]
                assert server.poll() is None, (folder / "log").read_text()[-2000:]
                time.sleep(0.3)
        yield ports["s3.port"]
    finally:
        server.kill()
        server.wait()


class Proxy(ThreadingHTTPServer):
    """`fault(method, path)` may give a status, "drop", "stall" or "short"."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream, self.delay, self.log = upstream, 0, []
        self.fault = lambda method, path: None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up on it, as they should."""

    def fetched(self):
        return sum(
            size
            for method, path, size in self.log
            if method == "GET" and path.partition("?")[0].endswith(".tfrecord")
        )


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.command, self.path)
        time.sleep(3 if fault == "stall" else self.server.delay)
        if fault in ("drop", "stall"):
            self.close_connection = True
            return
        if isinstance(fault, int):
            self.send_response(fault)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        ) as link:
            link.request(
                self.command,
                self.path,
                body,
                {k: v for k, v in self.headers.items() if k != "Expect"},
            )
            answer = link.getresponse()
            content = answer.read()
        self.server.log.append((self.command, self.path, len(content)))
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("transfer-encoding", "connection", "content-length"):
                self.send_header(name, value)
        self.send_header("Content-Length", answer.getheader("Content-Length", len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "short" else content)
        self.close_connection = fault == "short"

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *_):
        pass
