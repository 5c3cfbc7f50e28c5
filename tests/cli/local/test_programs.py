"""Fetching, against a conda channel of one package served from loopback."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.local import llama
from cli.local.children import CannotStart
from cli.local.programs import Program, find
from cli.local.redis import REDIS
from testsupport.http import LocalServer
from testsupport.waiting import free_port

GREETER = Program(("tocsin-test-greeter",), "greeter", "the greeter (apt install greeter)")
ARCHIVE = "greeter-1-0.tar.bz2"


def channel_files():
    index = {"name": "greeter", "version": "1", "build": "0", "build_number": 0}
    index |= {"depends": [], "subdir": "noarch", "noarch": "generic"}
    path, script = "bin/tocsin-test-greeter", b"#!/bin/sh\necho hello\n"
    members = {"info/index.json": json.dumps(index).encode(), "info/files": path.encode()}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:bz2") as archive:
        for name, content in {**members, path: script}.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(content))
    package = buffer.getvalue()
    record = {**index, "size": len(package), "sha256": hashlib.sha256(package).hexdigest()}
    listing = {"info": {"subdir": "noarch"}, "packages": {ARCHIVE: record}}
    return {f"/noarch/{ARCHIVE}": package, "/noarch/repodata.json": json.dumps(listing).encode()}


class Channel(LocalServer):
    def __init__(self):
        super().__init__()
        self.files, self.downloads, self.flowing = channel_files(), 0, threading.Event()
        self.flowing.set()

    def respond(self, call):
        if call.path.endswith(ARCHIVE) and call.method == "GET":
            self.downloads += 1
            self.flowing.wait()
        return (200, self.files[call.path]) if call.path in self.files else 404


@pytest.fixture(autouse=True)
def channel(tmp_path, monkeypatch):
    with Channel() as server:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("TOCSIN_CONDA_CHANNEL", server.url)
        yield server
        server.flowing.set()


def greeting(path):
    return subprocess.check_output([path], text=True).strip()


def test_racing_callers_share_one_fetch_and_later_ones_need_none(channel, capsys):
    with ThreadPoolExecutor() as pool:
        [path] = set(pool.map(find, [GREETER] * 3))

    assert greeting(path) == "hello"
    assert find(GREETER) == path
    assert channel.downloads == 1
    assert capsys.readouterr().err.count("Fetching tocsin-test-greeter") == 1


def test_a_stalled_fetch_is_ended_and_its_remains_are_not_mistaken_for_the_program(channel):
    channel.flowing.clear()
    with pytest.raises(CannotStart, match="took more than 2 s"):
        find(GREETER, timeout=2)

    channel.flowing.set()
    assert greeting(find(GREETER)) == "hello"


def test_offline_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setenv("TOCSIN_CONDA_CHANNEL", f"http://127.0.0.1:{free_port()}")

    with pytest.raises(CannotStart, match=r"Install the greeter \(apt install greeter\)") as caught:
        find(GREETER)
    assert "Traceback" not in str(caught.value)


def test_a_redis_older_than_7_is_passed_over_for_valkey(tmp_path, monkeypatch):
    for name, version in (("redis-server", "6.2.14"), ("valkey-server", "8.1.0")):
        (tmp_path / name).write_text(f"#!/bin/sh\necho server v={version} bits=64\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    assert find(REDIS) == tmp_path / "valkey-server"


def test_a_local_model_without_its_extra_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(llama, "find_spec", lambda module: None)

    with pytest.raises(CannotStart, match=r"pip install .*\[local-model\]"), llama.local_model():
        pass
