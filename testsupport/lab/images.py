"""What the lab's containers run.

The emulated core needs half a second to pull a megabyte. So an image is busybox, with links to
larger programs on a disk that the runtime mounts in every container.
"""

import hashlib
import shutil
from pathlib import Path
from typing import NamedTuple

from cli.local.cache import cached
from cli.local.programs import Program, fetch
from testsupport.lab.debian import run, unpack

_COREDNS = Program(names=("coredns",), conda_spec="coredns", advice="CoreDNS")
_LINKED = ("lib", "lib64", "bin/coredns", "bin/curl", "bin/python3")
_LINKED += ("bin/redis-cli", "bin/redis-server")


class Layer(NamedTuple):
    path: Path
    digest: str

    @classmethod
    def at(cls, path):
        return cls(path, f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}")


def pack(root, path):
    """Move a tree into an uncompressed layer."""
    run("tar", "-c", "-f", path, "--owner=0", "--group=0", "--numeric-owner", "-C", root, ".")
    shutil.rmtree(root)
    return Layer.at(path)


def base():
    """The cached first layer of every image."""

    def fill(folder):
        unpack(root := folder / "root")
        for name in _LINKED:
            shutil.rmtree(root / "usr" / name, ignore_errors=True)
            (root / "usr" / name).symlink_to(f"/opt/programs/usr/{name}")
        pack(root, folder / "layer.tar")

    return Layer.at(cached("lab-base-image", fill, 3600) / "layer.tar")


def programs(name="scenarios", packages=("curl",), add=lambda root: None):
    """The cached disk with CoreDNS, Redis, these Debian packages, and what `add` puts there."""

    def fill(folder):
        print(f"Building the programs for the {name} (only this once) ...", flush=True)
        unpack(root := folder / "root", "redis-server", *packages)
        shutil.copy(fetch(_COREDNS), root / "usr/bin")
        add(root)
        run("mkfs.ext4", "-q", "-O", "^has_journal", "-d", root, folder / "disk.img", "2G")
        shutil.rmtree(root)

    return cached(f"lab-programs-{name}", fill, 3600) / "disk.img"
