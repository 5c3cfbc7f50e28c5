"""Gives a real Prometheus a past."""

import subprocess

from testsupport.waiting import program


def blocks_of(lines, folder):
    """The storage for `local_prometheus`, from lines of `name{labels} value seconds`."""
    with (folder / "samples").open("w") as file:
        file.writelines(f"{line}\n" for line in lines)
        file.write("# EOF\n")
    promtool = program("promtool", install="apt install prometheus")
    command = [promtool, "tsdb", "create-blocks-from", "openmetrics", "samples", "blocks"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=600)
    return folder / "blocks"
