"""File trees made of Debian packages, which are unpacked and never installed."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from cli.local.children import CannotStart

_UNUSED = ("usr/share/doc", "usr/share/man", "usr/share/locale", "usr/lib/x86_64-linux-gnu/gconv")


def run(*command, timeout=1800, **options):
    """The command's output, as bytes."""
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=timeout, **options)
    if done.returncode:
        raise CannotStart(f"{command[0]} failed: {done.stderr.decode(errors='replace')[-2000:]}")
    return done.stdout


def unpack(root, *packages):
    """Put these packages and all that they depend on under `root`, with busybox for the rest."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    with TemporaryDirectory() as scratch:
        (nothing_installed := Path(scratch, "status")).touch()
        run(
            *("apt-get", "install", "-qq", "--download-only", "--no-install-recommends"),
            *("-o", f"Dir::State::status={nothing_installed}", "-o", "Debug::NoLocking=1"),
            *("-o", f"Dir::Cache::archives={scratch}", "-o", "Dir::Cache::pkgcache="),
            # An image's apt may be set to empty the system's download folder after each use.
            *("-o", "APT::Keep-Downloaded-Packages=true", "busybox-static", *packages),
        )
        for package in sorted(Path(scratch).glob("*.deb")):
            files = run("dpkg-deb", "--fsys-tarfile", package)
            run("tar", "-x", "--keep-directory-symlink", "-C", root, input=files)
    for name in _UNUSED:
        shutil.rmtree(root / name, ignore_errors=True)
    for applet in run(root / "bin/busybox", "--list").decode().split():
        places = [root / "usr/bin" / applet, root / "usr/sbin" / applet]
        if not any(place.exists() or place.is_symlink() for place in places):
            places[0].symlink_to("busybox")
    for name in ("dev", "etc", "proc", "run", "sys", "tmp", "var"):
        (root / name).mkdir(exist_ok=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
