"""What the node and process exporters read: a /proc that holds only the estate.

The real one would show whatever else this machine is doing, and a hog would have to take all of
it. So, as lxcfs does for a container, the estate's own use is set against one core and a fixed
amount of memory. A folder with a quota plays the file system, since mounting one takes privileges.
"""

import os
import shutil
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

MEMORY = 1024 * 2**20
VOLUME = 4 * 2**20
_TICKS, _PAGE = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
# Places in /proc/PID/stat, after the command's name.
_STATE, _PARENT, _USER, _SYSTEM, _NICE = 0, 1, 11, 12, 16


class Host:
    def __init__(self, folder, volume):
        self.proc, self.textfiles, self._volume = folder / "proc", folder / "text", volume
        self.proc.mkdir()
        self.textfiles.mkdir()
        self.available = MEMORY
        self._at = time.monotonic()
        self._ticks, self._parents, self._cpu = {}, {}, Counter()
        self._boot_line = next(
            line for line in Path("/proc/stat").read_text().splitlines() if "btime" in line
        )
        self.refresh([])

    def refresh(self, leaders):
        """`leaders` are the ids of the estate's programs, whose children count too."""
        ticks, used = {}, 0
        for pid in self._with_children(leaders):
            with suppress(OSError):  # it has just ended
                head, fields = _stat(pid)
                # The shells are the tethers of `Child`.
                if not head.endswith("(sh") and fields[_STATE] != "Z":
                    ticks[pid], private = self._show(pid, head, fields)
                    used += private
        for gone in (self.proc / pid for pid in self._ticks.keys() - ticks.keys()):
            (Path.unlink if gone.is_symlink() else shutil.rmtree)(gone)
        now = time.monotonic()
        passed = (now - self._at) * _TICKS
        busy = min(passed, sum(spent - self._ticks.get(pid, 0) for pid, spent in ticks.items()))
        self._cpu.update(user=busy, idle=passed - busy)
        self._at, self._ticks, self.available = now, ticks, max(0, MEMORY - used)
        self._write()

    def free_on_volume(self):
        return max(0, VOLUME - sum(file.stat().st_size for file in self._volume.iterdir()))

    def _with_children(self, leaders):
        known, self._parents = self._parents, {}
        for pid in filter(str.isdigit, (entry.name for entry in os.scandir("/proc"))):
            with suppress(OSError):
                self._parents[pid] = known.get(pid) or _stat(pid)[1][_PARENT]
        found, wave = set(), set(map(str, leaders))
        while wave:
            found |= wave
            wave = {pid for pid, parent in self._parents.items() if parent in wave} - found
        return found

    def _show(self, pid, head, fields):
        """Lists a process. Returns its CPU ticks and its private bytes."""
        real, shown = Path("/proc", pid), self.proc / pid
        _, resident, shared, *_ = map(int, (real / "statm").read_text().split())
        if int(fields[_NICE]) == 19:
            # A hog is niced so as to harm nobody. It is charged the time that it waited for a
            # core as well, which it would have had on a machine of its own.
            ran, waited, _ = map(int, (real / "schedstat").read_text().split())
            fields[_USER], fields[_SYSTEM] = str((ran + waited) * _TICKS // 10**9), "0"
            if shown.is_symlink():
                shown.unlink()
            if not shown.exists():
                entries = [entry for entry in real.iterdir() if entry.name != "stat"]
                shown.mkdir()
                for entry in entries:
                    (shown / entry.name).symlink_to(entry)
            _replace(shown / "stat", f"{head}) {' '.join(fields)}\n")
        elif not shown.is_symlink():
            shown.symlink_to(real)
        return int(fields[_USER]) + int(fields[_SYSTEM]), (resident - shared) * _PAGE

    def _write(self):
        cpu = f"{self._cpu['user']:.0f} 0 0 {self._cpu['idle']:.0f} 0 0 0 0 0 0"
        _replace(self.proc / "stat", f"cpu  {cpu}\ncpu0 {cpu}\n{self._boot_line}\n")
        sizes = {"MemTotal": MEMORY, "MemFree": self.available, "MemAvailable": self.available}
        lines = [f"{name}: {size // 1024} kB\n" for name, size in sizes.items()]
        _replace(self.proc / "meminfo", "".join(lines))
        labels = f'{{mountpoint="{self._volume}",fstype="ext4",device="/dev/vdb"}}'
        figures = {"avail_bytes": self.free_on_volume(), "size_bytes": VOLUME, "readonly": 0}
        lines = [
            f"# TYPE node_filesystem_{name} gauge\nnode_filesystem_{name}{labels} {value}\n"
            for name, value in figures.items()
        ]
        _replace(self.textfiles / "volume.prom", "".join(lines))


def _stat(pid):
    """The id and the name, and the fields after them."""
    head, _, rest = Path("/proc", pid, "stat").read_text().rpartition(") ")
    return head, rest.split()


def _replace(path, text):
    (draft := path.with_suffix(".draft")).write_text(text)
    draft.replace(path)
