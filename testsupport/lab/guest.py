"""The emulated machine that is the lab's node. A kubelet and containerd run nowhere else."""

import hashlib
import io
import shutil
import socket
import tarfile
import time
from contextlib import suppress
from pathlib import Path

from cli.local.cache import cached
from cli.local.children import Child
from cli.local.programs import find
from testsupport.lab.debian import run, unpack
from testsupport.programs import KUBERNETES

NODE = "worker-1"
HOST_ADDRESS, NODE_ADDRESS = "10.77.0.1", "10.77.0.2"
_SHELL_PORT = 2323
# crun in place of runc, because emulation makes each start of a Go program cost a second.
_PACKAGES = (
    *("containerd", "crun", "containernetworking-plugins", "iptables", "conntrack", "kmod"),
    *("mount", "util-linux", "coreutils", "dash", "iproute2", "findutils"),
)
_INITRAMFS = """#!/busybox sh
/busybox mkdir -p /dev /disk
/busybox mount -t devtmpfs dev /dev
for module in /modules/*; do /busybox insmod $module; done
until /busybox mount -t ext4 -o nobarrier,noatime /dev/vda /disk; do /busybox sleep 1; done
exec /busybox switch_root /disk /init
"""
# All else comes from the host at each boot, so that the cached disk holds no key and no setting.
_INIT = f"""#!/bin/sh
export PATH=/usr/sbin:/usr/bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
modprobe virtio_net
ip link set lo up; ip link set eth0 up
ip address add {NODE_ADDRESS}/24 dev eth0; ip route add default via {HOST_ADDRESS}
until wget -q -O /node.tar http://{HOST_ADDRESS}/node.tar; do sleep 1; done
tar -x -f /node.tar -C /
exec busybox sh /etc/lab/start.sh
"""


def build():
    """The cached folder with the kernel, the initramfs and the disk."""
    recipe = hashlib.sha256(repr((_PACKAGES, _INITRAMFS, _INIT)).encode()).hexdigest()[:10]
    return cached(f"lab-guest-{recipe}", _fill, 3600)


def _fill(folder):
    print("Building the guest (only this once) ...", flush=True)
    root, early = folder / "root", folder / "early"
    needs = run("apt-cache", "depends", "linux-image-cloud-amd64").decode().split()
    kernel = needs[needs.index("Depends:") + 1]
    version = kernel.removeprefix("linux-image-")
    unpack(root, *_PACKAGES)
    # Alone, since it depends on the tools that make an initramfs.
    run("apt-get", "download", kernel, cwd=folder)
    package = next(folder.glob("*.deb"))
    files = run("dpkg-deb", "--fsys-tarfile", package)
    run("tar", "-x", "--keep-directory-symlink", "-C", root, input=files)
    package.unlink()
    run("depmod", "-b", root, version)
    for name in ("kubelet", "kube-proxy"):
        shutil.copy(find(KUBERNETES).with_name(name), root / "usr/bin")
    for family in ("iptables", "ip6tables"):
        for suffix in ("", "-save", "-restore"):
            (root / f"usr/sbin/{family}{suffix}").symlink_to("xtables-nft-multi")
    _write_program(root / "init", _INIT)
    shutil.move(root / f"boot/vmlinuz-{version}", folder / "vmlinuz")

    (early / "modules").mkdir(parents=True)
    shutil.copy(root / "bin/busybox", early)
    _write_program(early / "init", _INITRAMFS)
    wanted = ("--show-depends", "-a", "virtio_pci", "virtio_blk")
    words = run("modprobe", "-d", root, "-S", version, *wanted).decode().split()
    for order, module in enumerate(dict.fromkeys(w for w in words if w.endswith(".ko"))):
        shutil.copy(module, early / f"modules/{order:02}.ko")
    names = "\n".join(str(path.relative_to(early)) for path in sorted(early.rglob("*")))
    archive = run(early / "busybox", "cpio", "-o", "-H", "newc", input=names.encode(), cwd=early)
    (folder / "initrd").write_bytes(archive)
    run("mkfs.ext4", "-q", "-O", "^has_journal", "-d", root, folder / "disk.img", "12G")
    shutil.rmtree(root)
    shutil.rmtree(early)


def _write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def settings(kubeconfig, certificate):
    """The archive that the guest fetches as it boots."""
    files = {path.name: path.read_text() for path in (Path(__file__).parent / "node").iterdir()}
    files["kubeconfig"] = kubeconfig.read_text().replace(str(certificate), "/etc/lab/ca.crt")
    files["ca.crt"] = certificate.read_text()
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode="w") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"etc/lab/{name}")
            member.size = len(body := text.encode())
            tar.addfile(member, io.BytesIO(body))
    return sink.getvalue()


def boot(built, programs, scratch, output):
    # With fixed addresses, the emulator can reuse its translation of a program at every start.
    kernel = "console=ttyS0 quiet mitigations=off norandmaps nokaslr audit=0 apparmor=0 "
    # Go sleeps for microseconds at a time, and setting an emulated timer for each costs far more.
    kernel += "init_on_alloc=0 tsc=reliable highres=off nohz=off psi=0 nowatchdog"
    command = [
        *("nice", "-n", "10", "qemu-system-x86_64", "-accel", "tcg,tb-size=1024"),
        *("-cpu", "Nehalem", "-smp", "1", "-m", "4G", "-nographic", "-no-reboot"),
        *("-kernel", built / "vmlinuz", "-initrd", built / "initrd", "-append", kernel),
        *("-drive", f"file={built / 'disk.img'},format=raw,if=virtio,cache=unsafe,snapshot=on"),
        *("-drive", f"file={programs},format=raw,if=virtio,readonly=on"),
        *("-nic", "tap,ifname=tap0,script=no,downscript=no,model=virtio-net-pci"),
        *("-device", "virtio-rng-pci"),
    ]
    return Child("the guest", command, environment={"TMPDIR": str(scratch)}, output=output, grace=0)


def clock(machine):
    """Seconds, less those in which the guest had work to do and was given no processor."""
    threads = Path(f"/proc/{machine.pid}/task")
    waits = [0]
    for file in threads.glob("*/schedstat"):
        with suppress(OSError):  # a thread for disk I/O has ended
            waits.append(int(file.read_text().split()[1]))
    return time.monotonic() - max(waits) / 1e9


def shell(command):
    """Run a command as root in the guest, and return what it printed."""
    with socket.create_connection((NODE_ADDRESS, _SHELL_PORT), timeout=300) as connection:
        connection.sendall(f"({command}) </dev/null 2>&1; echo $?; exit\n".encode())
        said, _, status = connection.makefile(errors="replace").read().rstrip().rpartition("\n")
    assert status == "0", f"{command} ended with {status} on the node: {said}"
    return said
