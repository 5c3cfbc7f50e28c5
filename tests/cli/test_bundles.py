"""`tocsin record`, `investigate` and `evaluate`."""

import io
import json
import shutil
import tarfile

import pytest

from cli.local.prometheus import local_prometheus
from cli.samples.shop import running_shop
from tests.cli.commands import ROOT, tocsin
from testsupport.waiting import wait_for

SAMPLE = ROOT / "cli/samples/cluster"


def test_a_live_incident_and_its_bundle_get_the_same_diagnosis(stack, tmp_path_factory):
    with (
        running_shop(stack.folder / "shop") as shop,
        local_prometheus(shop.prometheus_config(stack.url)) as server,
    ):
        stack.start(shop.settings(server.url))
        shop.wait_for_baseline()
        shop.slow("payments")
        [opened] = wait_for(lambda: stack.http.get("/v1/incidents").json()["items"], "the alert")
        live = stack.settled(opened["id"])["report"]
        assert stack.command("record", opened["id"], "slow.tar.gz").returncode == 0

    done = tocsin(
        tmp_path_factory.mktemp("elsewhere"), "investigate", stack.folder / "slow.tar.gz", "--json"
    )

    recorded = json.loads(done.stdout)["report"]
    for report in (live, recorded):
        assert (report["diagnosis"]["component"], report["basis"]) == ("payments", "likely")
        assert "connection pool exhausted" in report["summary"]
    assert recorded["diagnosis"]["kind"] == live["diagnosis"]["kind"]


def archive(path, name, kind=tarfile.REGTYPE):
    with tarfile.open(path, "w:gz") as file:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, "../outside"
        file.addfile(member, io.BytesIO())


@pytest.mark.parametrize("damage", ["absent", "not an archive", "climbs out", "links out"])
def test_a_bad_bundle_is_named_and_the_others_go_on(tmp_path, damage):
    bad = tmp_path / "bad.tar.gz"
    if damage == "not an archive":
        bad.write_text("<html>")
    elif damage != "absent":
        archive(bad, *(["../outside"] if damage == "climbs out" else ["logs", tarfile.SYMTYPE]))

    done = tocsin(tmp_path, "investigate", bad, SAMPLE, "--json", TMPDIR=tmp_path)

    assert (done.returncode, "bad.tar.gz" in done.stderr) == (2, True)
    assert json.loads(done.stdout)["report"]["diagnosis"]["kind"] == "probe_port"
    assert not (tmp_path / "outside").exists()


def test_evaluate_tells_a_right_component_from_a_right_kind(tmp_path):
    truths = [("checkout", "probe_port"), ("checkout", "oom"), ("cart", "oom"), ("cart", "crash")]
    cases = [{"bundle": f"case-{n}", "component": c, "kind": k} for n, (c, k) in enumerate(truths)]
    for case in cases:
        shutil.copytree(SAMPLE, tmp_path / case["bundle"])
    (tmp_path / "cases.json").write_text(json.dumps(cases))

    [scores] = json.loads(tocsin(tmp_path, "evaluate", ".", "--json").stdout)["sets"]

    assert scores["by_basis"]["proved"] == {"cases": 4, "component_right": 2, "right": 1}
    assert (scores["by_kind"]["oom"]["component_right"], scores["declined"]) == (1, 0)


def test_evaluate_counts_as_useful_what_is_right_and_holds_the_fact(tmp_path):
    probe = {"component": "checkout", "kind": "probe_port"}
    rows = [
        # The label; then right, useful and confidently wrong.
        (probe | {"fact": ["absent", "PROBE"]}, (True, True, False)),
        (probe | {"fact": ["absent"]}, (True, False, False)),
        (probe | {"component": "cart", "also": ["checkout"], "fact": []}, (True, True, False)),
        (probe | {"component": "cart", "fact": ["probe"]}, (False, False, True)),
        (probe | {"kind": "oom", "fact": ["probe"]}, (False, False, False)),
        (probe | {"kind": None}, (False, False, True)),
        ({"component": "checkout"}, (True, True, False)),
        ({"bundle": "quiet", "component": "checkout", "kind": None}, (True, True, False)),
    ]
    shutil.copytree(SAMPLE, tmp_path / "broken")
    (tmp_path / "quiet").mkdir()
    (tmp_path / "quiet/incident.json").write_text('{"title": "Traffic is low"}')
    (tmp_path / "cases.json").write_text(json.dumps([{"bundle": "broken"} | a for a, _ in rows]))

    scored = json.loads(tocsin(tmp_path, "evaluate", ".", "--json").stdout)
    table = tocsin(tmp_path, "evaluate", ".").stdout

    judged = [(one["right"], one["useful"], one["confidently_wrong"]) for one in scored["cases"]]
    assert judged == [expected for _, expected in rows]
    headings, total = (next(r for r in table.splitlines() if w in r) for w in ("cases", "all "))
    assert "useful" in headings
    assert total.split()[:5] == ["all", "8", "0.75", "0.62", "0.50"]


def test_explain_gives_the_score_of_the_diagnosis_as_the_sum_of_its_features(tmp_path):
    first, *_ = json.loads(tocsin(tmp_path, "investigate", SAMPLE, "--json").stdout)["report"][
        "hypotheses"
    ]

    lines = tocsin(tmp_path, "investigate", SAMPLE, "--explain").stdout.splitlines()

    at = next(n for n, line in enumerate(lines) if line.startswith(f"{first['score']:.2f} "))
    assert first["component"] in lines[at]
    points = [float(part.split()[-1]) for part in lines[at + 1].split(",")]
    assert sum(points) == pytest.approx(first["score"], abs=0.05)
