"""What the second estate's scores rest on. The estate itself runs in `make drills`."""

import subprocess
import sys

import pytest

from cli.local.children import CannotStart
from testsupport.drills.estate import programs
from testsupport.drills.estate.host import MEMORY, Host
from testsupport.drills.estate.outages import OUTAGES
from testsupport.drills.estate.running import Result


def report(component, kind, summary="", basis="likely"):
    diagnosis = {"component": component, "kind": kind}
    return {"diagnosis": diagnosis, "basis": basis, "summary": summary, "cause": None}


@pytest.mark.parametrize(
    ("said", "useful", "wrong"),
    [
        (report("shop", "errors", "10.0.0.2:80 fails"), True, False),
        (report("10.0.0.2:80", "missing_config", "shop2 fails"), True, False),
        (report("shop", "errors", "shop fails"), False, False),
        (report("shop", "slow", "shop2 is slow"), False, False),
        (report("haproxy", "errors", "shop2 fails"), False, True),
    ],
)
def test_a_report_is_judged_by_any_right_name_and_kind(said, useful, wrong):
    [drill] = [one for one in OUTAGES if one.name == "one-backend-broken"]
    truths = drill.truths({"shop2": "10.0.0.2:80"})

    result = Result(drill, truths, said, said | {"basis": "proved"})

    assert (result.judgement["useful"], result.judgement["confidently_wrong"]) == (useful, wrong)
    assert not result.replays_alike


def test_missing_programs_are_named_by_their_packages(tmp_path, monkeypatch):
    absent = ("epmd", "rabbitmqctl", "haproxy")
    monkeypatch.setattr(programs.shutil, "which", lambda name, path: name not in absent and name)

    with pytest.raises(CannotStart, match=r"apt install haproxy rabbitmq-server$"):
        programs.find_programs(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_host_shows_only_the_estates_processes(tmp_path):
    (volume := tmp_path / "logs").mkdir()
    host, hog = Host(tmp_path, volume), "kept = b'x' * 50_000_000; print(flush=True); input()"

    with subprocess.Popen([sys.executable, "-c", hog], stdin=-1, stdout=-1) as process:
        process.stdout.readline()
        host.refresh([process.pid])
        shown, used = [entry.name for entry in host.proc.glob("[0-9]*")], MEMORY - host.available
        process.communicate(b"\n")
    host.refresh([process.pid])

    assert shown == [str(process.pid)]
    assert 50e6 < used < 80e6
    assert (list(host.proc.glob("[0-9]*")), host.available) == ([], MEMORY)
