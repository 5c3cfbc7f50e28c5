import asyncio
import json
import os
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evidence.runbooks.findings import Match, evidence_of
from evidence.runbooks.folder import Contents, Folder
from evidence.runbooks.runbook import read_runbooks
from evidence.runbooks.source import RunbookSource
from tests.evidence.runbooks.gathering import COMPANY, alert, context_for, gather, offered

DISK_FULL = alert("Monitor 7", alertname="DiskFull")


def words_for_a_prompt(findings):
    return "\n".join(text for f in findings for text in (f["summary"], *f["steps"])).encode()


async def finding_in(folder, text):
    (folder / "DiskFull.md").write_text(text)
    [finding], unchecked = await gather(DISK_FULL, context_for(folder))
    return finding, unchecked


async def test_a_finding_cites_its_lines_and_gives_the_steps_and_the_action():
    [finding], _ = await gather(alert("Monitor 7", alertname="CheckoutPoolExhausted"))

    assert len(finding.pop("id")) <= 8
    assert finding == {
        "source": "runbooks",
        "kind": "guidance",
        "conclusive": False,
        "summary": "Runbook Checkout database connection pool exhausted (checkout/pool.md): "
        "Requests wait for a free connection and then time out.",
        "steps": [
            "Find sessions that are idle in a transaction:\n```\n"
            "SELECT pid FROM pg_stat_activity\nWHERE state = 'idle in transaction';\n```",
            "Restart the checkout deployment.",
        ],
        "data": {
            "path": "checkout/pool.md",
            "title": "Checkout database connection pool exhausted",
            "heading": "Resolution",
            "lines": [15, 22],
            "matched_by": "name",
            "action": {"name": "restart_checkout", "arguments": {"replicas": 2}},
        },
    }


async def test_a_page_of_many_topics_gives_only_the_steps_of_the_one_meant():
    url = "https://docs.example.com/platform/handbook#disk-full"
    for subject in (DISK_FULL, alert("Monitor 7", url=url), alert("Disk is full on web-3")):
        [finding], _ = await gather(subject)
        assert finding["steps"] == ["Delete old logs with `journalctl --vacuum-size=500M`."]
        assert (finding["data"]["heading"], finding["data"]["lines"]) == ("Disk full", [7, 7])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
async def test_encodings_and_line_ends_change_nothing(tmp_path, encoding, newline):
    text = (COMPANY / "checkout/pool.md").read_text().replace("Restart", "Redémarrez")
    expected = await finding_in(tmp_path, text)

    (tmp_path / "DiskFull.md").write_text(text, encoding, newline=newline)

    assert await gather(DISK_FULL, context_for(tmp_path)) == ([expected[0]], [])


@pytest.mark.parametrize(
    ("front_matter", "action", "complaint"),
    [
        ("---\naction: clean\n---", {"name": "clean", "arguments": {}}, None),
        ('+++\naction = "clean"\n+++', {"name": "clean", "arguments": {}}, None),
        (
            "---\naction: {name: clean, arguments: {before: 2026-01-31}}\n---",
            {"name": "clean", "arguments": {"before": "2026-01-31"}},
            None,
        ),
        ("---\naction: {name: clean, args: {all: no}}\n---", None, "its action was ignored"),
        ("---\naction: &a {name: clean, arguments: {a: *a}}\n---", None, "front matter is not"),
        ("---\ntitle: Disk: full\naction: clean\n---", None, "front matter is not valid"),
    ],
)
async def test_an_action_is_proposed_as_written_or_not_at_all(
    tmp_path, front_matter, action, complaint
):
    finding, unchecked = await finding_in(tmp_path, f"{front_matter}\n1. Delete old logs.\n")

    assert finding["data"].get("action") == action
    assert finding["steps"] == ["Delete old logs."]
    assert [complaint in reason for reason in unchecked] == ([True] if complaint else [])


async def test_long_runbooks_are_cut_between_steps_and_say_where_the_rest_is(tmp_path):
    steps = [f"Run `cleanup --stage {number} --all` and wait." for number in range(200)]
    text = "A long story. " * 100 + "\n\n## Fix\n\n" + "".join(f"1. {step}\n" for step in steps)
    subject = alert("Monitor 7", alertname="Alert0")
    for number in range(5):
        (tmp_path / f"Alert{number}.md").write_text(text)
        subject["alerts"] += alert("Monitor 7", alertname=f"Alert{number}")["alerts"]

    findings, _ = await gather(subject, context_for(tmp_path))

    assert [finding["data"]["path"] for finding in findings] == [f"Alert{n}.md" for n in range(3)]
    assert len(words_for_a_prompt(findings)) <= 1300
    *shown, more = findings[0]["steps"]
    assert len(shown) > 5
    assert shown == steps[: len(shown)]
    assert more == "More in Alert0.md, lines 5–204."


PIECES = ["# ", "## Fix", "\n", "\n\n", "---\n", "```\n", "`", "1. ", "- ", "> ", "|a|b|\n|-|-|\n"]
PIECES += ["action: ", "title: [", "DiskFull", "**", "<!--", "ディスク" * 90, "word " * 120, "    "]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_markdown_gives_a_small_finding_with_lines_inside_the_file(text):
    for runbook in read_runbooks("a.md", text):
        [finding] = evidence_of([Match(runbook, "name")], [])["findings"]
        first, last = finding["data"]["lines"]
        assert 1 <= first <= last <= text.count("\n") + 1
        assert len(words_for_a_prompt([finding])) <= 1300
        json.dumps(finding)


async def test_edits_additions_and_removals_are_seen_without_a_restart(tmp_path):
    context, file = context_for(tmp_path), tmp_path / "storage.md"

    async def until_steps_are(*expected):
        async with asyncio.timeout(30):
            while True:
                findings, _ = await gather(alert("Volume is out of space"), context)
                if [step for finding in findings for step in finding["steps"]] == list(expected):
                    return

    await until_steps_are()
    file.write_text("# Disk full\n1. Step A")
    await until_steps_are("Step A")
    file.write_text("# Disk full\n1. Step B")
    await until_steps_are("Step B")
    file.unlink()
    await until_steps_are()


async def test_incidents_that_arrive_together_share_one_look_at_the_folder(monkeypatch):
    scans, scan = [], Folder.scan
    monkeypatch.setattr(Folder, "scan", lambda folder: scans.append(1) or scan(folder))
    runbooks = context_for().sources[RunbookSource].library

    found = await asyncio.gather(*(runbooks.pointed_to(DISK_FULL) for _ in range(100)))

    assert all(found)
    assert len(scans) == 1


async def test_files_that_cannot_be_read_are_named_and_the_rest_are_used(tmp_path):
    (tmp_path / "image.md").write_bytes(b"\x89PNG\r\n\0\0\0\rIHDR")
    (tmp_path / "dangling.md").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.md")
    (tmp_path / "circle").symlink_to(tmp_path)
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/DiskFull.md").write_text("1. Not this one.")

    finding, [reason] = await finding_in(tmp_path, "1. Delete old logs.")

    assert finding["data"]["path"] == "DiskFull.md"
    assert all(name in reason for name in ("image.md: not text", "dangling.md", "pipe.md"))


async def test_a_missing_folder_is_unchecked_rather_than_empty_until_it_appears(tmp_path):
    context = context_for(tmp_path / "later")

    findings, [reason] = await gather(DISK_FULL, context)
    assert findings == []
    assert "later cannot be read: No such file or directory" in reason

    (tmp_path / "later").mkdir()
    (tmp_path / "later/disk_full.md").write_text("1. Delete old logs.")
    assert await offered(DISK_FULL, context) == "disk_full.md"


async def test_a_stalled_folder_does_not_hold_the_incident(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Folder, "scan", lambda folder: released.wait() and Contents([], []))

    findings, [reason] = await gather(DISK_FULL, context_for(timeout=0.05))
    released.set()

    assert (findings, reason) == ([], "the runbook folder was not read within 0.05 s")


async def test_a_subheading_stays_with_its_step_but_names_no_alert(tmp_path):
    text = (
        "# Disk full\n## Warning\nWait.\n## Fix\n### On a primary\nFail over.\n### Step 2: clean\n"
    )
    finding, _ = await finding_in(tmp_path, text)

    assert finding["steps"] == ["On a primary: Fail over.", "Step 2: clean"]
    assert await offered(alert("Warning"), context_for(tmp_path)) is None


async def test_a_command_is_given_whole_and_unchanged_or_not_at_all(tmp_path):
    command = "`run [a](b) **/*.log <p> {{< x >}}`"
    finding, _ = await finding_in(tmp_path, f"1. **Run** {command}, see [this](../a.md).")
    assert finding["steps"] == [f"Run {command}, see this."]

    too_long = f"`delete --from orders {'--and-also x ' * 200} --dry-run`"
    finding, _ = await finding_in(tmp_path, f"1. Take care with this one. Run {too_long}")
    assert finding["steps"][0] == "Take care with this one. …"


def test_folders_that_link_to_each_other_are_each_read_once(tmp_path):
    for name in "abcd":
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.md").write_text(f"# Runbook {name}\n\nRestart it.\n")
        for other in set("abcd") - {name}:
            (tmp_path / name / other).symlink_to(tmp_path / other)
    paths = [runbook.path for runbook in Folder(tmp_path).scan().runbooks]
    assert paths == [f"{name}/{name}.md" for name in "abcd"]
