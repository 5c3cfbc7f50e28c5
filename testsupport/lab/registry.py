"""The lab's registry. Every repository exists, with every tag of the form 1.2.3."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from testsupport.lab.guest import HOST_ADDRESS

REGISTRY = "registry.lab.test"
# What an image runs, by its repository and tag. Any other sleeps.
COMMANDS = {}
_OCI = "application/vnd.oci.image"


@contextmanager
def serving(base, extra, files):
    """`extra` maps a repository to a layer above `base`, and `files` a path to its bytes."""
    blobs = {layer.digest: layer.path for layer in (base, *extra.values())}

    def store(kind, document):
        body = json.dumps(document).encode()
        blobs[digest := f"sha256:{hashlib.sha256(body).hexdigest()}"] = body
        return {"mediaType": f"{_OCI}.{kind}.v1+json", "digest": digest, "size": len(body)}

    def manifest(repository, tag):
        layers = [base, extra[repository]] if repository in extra else [base]
        # The label gives each tag its own id. A pod's status would otherwise name another image.
        settings = {"Env": ["PATH=/usr/sbin:/usr/bin"], "Labels": {"name": f"{repository}:{tag}"}}
        settings |= {"Cmd": COMMANDS.get(f"{repository}:{tag}", ["sleep", "2147483647"])}
        settings |= {"WorkingDir": "/data" if repository.endswith("redis") else "/"}
        tree = {"type": "layers", "diff_ids": [layer.digest for layer in layers]}
        config = {"architecture": "amd64", "os": "linux", "config": settings, "rootfs": tree}
        parts = [
            {"mediaType": f"{_OCI}.layer.v1.tar", "digest": digest, "size": path.stat().st_size}
            for path, digest in layers
        ]
        whole = {"schemaVersion": 2, "mediaType": f"{_OCI}.manifest.v1+json", "layers": parts}
        return store("manifest", whole | {"config": store("config", config)})["digest"]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            wanted = path.rpartition("/")[2]
            if tagged := re.fullmatch(r"/v2/(.+)/manifests/(\d+\.\d+\.\d+)", path):
                wanted = manifest(*tagged.groups())
            if (body := files.get(path) or blobs.get(wanted)) is None:
                return self.send_error(404)
            body = body.read_bytes() if isinstance(body, Path) else body
            self.send_response(200)
            self.send_header("Content-Type", f"{_OCI}.manifest.v1+json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", wanted)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body if self.command == "GET" else b"")
            return None

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer((HOST_ADDRESS, 80), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
