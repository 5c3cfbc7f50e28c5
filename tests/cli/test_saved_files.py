"""A bundle gives one result, however it was saved and wherever it is read."""

import gzip
import json
import os
import random
import shutil
import subprocess
import time
from contextlib import aclosing

import pytest
import yaml

from cli.bundles.reading import open_bundle
from domain.errors import BadInput
from evidence.alert.promql import parse
from incidents.offline import OfflineRunner
from infra.settings import settings_from
from tests.cli.commands import ROOT
from testsupport.forks import TOCSIN

SAMPLE = ROOT / "cli/samples/cluster"
OBJECTS = (SAMPLE / "cluster/shop/objects.yaml").read_text()
POD = "frontend-6d5f8b7c9d-k2x7q"
AT = 1_780_000_000


async def report_on(path, **settings):
    async with aclosing(OfflineRunner(settings_from(settings))) as runner:
        with open_bundle(path) as (subject, bundle):
            return (await runner.investigate(subject, bundle, "none"))["report"]


def items():
    documents = json.loads(json.dumps(list(yaml.load_all(OBJECTS, yaml.SafeLoader)), default=str))
    found = [one for document in documents for one in document.get("items", [document])]
    return [one | {"metadata": {"namespace": "shop", **one["metadata"]}} for one in found]


def listing():
    return {"apiVersion": "v1", "kind": "List", "items": items()}


def dump():
    title = f"logs for container frontend of pod shop/{POD} ===="
    log = (SAMPLE / f"cluster/shop/{POD}/logs.txt").read_text()
    lists = "".join(json.dumps({**listing(), "items": [one]}, indent=4) + "\n" for one in items())
    return f"{lists}==== START {title}\n{log}==== END {title}\n{json.dumps({'items': []})}"


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def beside_macos(folder):
    shutil.copytree(SAMPLE, folder / "saved/case")
    return written(folder / "saved/__MACOSX/case/._incident.json", "\0").parents[2]


SAVED = {
    "standard output": lambda at: written(at / "dump.txt", dump()),
    "PowerShell's": lambda at: written(at / "d", dump().replace("\n", "\r\n").encode("utf-16")),
    "gzipped": lambda at: written(at / "dump.gz", gzip.compress(dump().encode())),
    "get all": lambda at: written(at / "f.yaml", yaml.safe_dump(listing())),
    "appended": lambda at: written(at / "f.yaml", "".join(map(yaml.safe_dump, items()))),
    "in the folder": lambda at: written(at / "b/cluster/dump.txt", dump()).parents[1],
    "zip": lambda at: at / shutil.make_archive(at / "b", "zip", beside_macos(at)),
    "tar": lambda at: at / shutil.make_archive(at / "b", "tar", SAMPLE),
    "beside __MACOSX": beside_macos,
    "quoted numbers": lambda at: written(
        at / "f.yaml", yaml.safe_dump(listing()).replace("replicas: 1", 'replicas: "1"')
    ),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
async def test_a_cluster_however_it_was_saved(tmp_path, save):
    report = await report_on(save(tmp_path))

    assert (report["diagnosis"]["component"], report["diagnosis"]["kind"]) == (
        "checkout",
        "probe_port",
    )
    assert not [note for note in report["unchecked"] if note.startswith("bundle")]


def test_standard_input(tmp_path):
    command = [*TOCSIN, "investigate", "-", "--json"]
    done = subprocess.run(command, input=dump(), cwd=tmp_path, capture_output=True, text=True)

    assert json.loads(done.stdout)["report"]["diagnosis"]["component"] == "checkout"


def test_a_report_is_printed_in_a_locale_that_has_only_ascii(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    command = [*TOCSIN, "investigate", str(SAMPLE)]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert "checkout: probe on the wrong port" in done.stdout


async def test_what_is_not_read_is_named_with_the_reason(tmp_path):
    shutil.copy(SAMPLE / "incident.json", tmp_path)
    written(tmp_path / "cluster/shop/pods.yaml", "items: [\n")
    written(tmp_path / "cluster/notes.txt", "it broke at noon")
    written(tmp_path / "photo.png", "")

    unchecked = "\n".join((await report_on(tmp_path))["unchecked"])

    assert "cluster/shop/pods.yaml is not valid JSON or YAML (line 2)" in unchecked
    assert "cluster/notes.txt was not read: it holds no Kubernetes objects" in unchecked
    assert "photo.png was not read" in unchecked


def log_bundle(folder, name="web.log", save=str.encode, shift=0, **incident):
    def line(at, text):
        return f"{time.strftime('%b %d %H:%M:%S', time.gmtime(at + shift))} {text}\n"

    lines = [line(at, "INFO served") for at in range(AT - 3000, AT - 200, 20)]
    lines += [
        line(at, "ERROR dial tcp stock:80: connection refused") for at in range(AT - 200, AT, 5)
    ]
    written(folder / "logs" / name, save("".join(lines)))
    times = dict.fromkeys(("started_at", "recorded_at"), "2026-05-28T20:26:40Z")
    body = {"title": "Errors", "labels": {"service": "web"}, **times, **incident}
    return written(folder / "incident.json", json.dumps(body)).parent


@pytest.mark.parametrize(
    "saved",
    [
        {"name": "web.txt"},
        {"name": "web.log.gz", "save": lambda text: gzip.compress(text.encode())},
        {"save": lambda text: text.encode("utf-16")},
        {"save": lambda text: text.replace("\n", "\r").encode()},
        {"save": lambda text: text.replace("connection r", "connection\xa0r").encode()},
        {"shift": 9 * 3600, "timezone": "Asia/Tokyo"},
    ],
    ids=["txt", "gzip", "utf-16", "CR", "no-break space", "its own zone"],
)
async def test_a_log_however_it_was_saved_and_in_whatever_zone_it_is_read(tmp_path, saved):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        try:
            report = await report_on(log_bundle(tmp_path, **saved))
        finally:
            patch.undo()
            time.tzset()

    assert (report["diagnosis"]["component"], report["diagnosis"]["since"][:19]) == (
        "stock",
        "2026-05-28T20:23:20",
    )


async def test_the_settings_can_give_one_log_its_zone(tmp_path):
    bundle = log_bundle(tmp_path, shift=-4 * 3600)

    report = await report_on(bundle, logs={"timezones": {"web": "America/New_York"}})

    assert report["diagnosis"]["component"] == "stock"


ODD = ("", "null", "[]", "{}", "-1", "1e999", '"x"', "9" * 30, "\0", "(" * 400, "\n", "'", "true")


def damaged(text, chance):
    """With a few words or values replaced."""
    for _ in range(chance.randint(1, 4)):
        at = chance.choice([n + 2 for n in range(len(text)) if text[n : n + 2] == ": "] or [0])
        at = chance.choice((at, chance.randrange(len(text) + 1)))
        end = chance.choice((text.find("\n", at), at + chance.randrange(9)))
        text = text[:at] + chance.choice(ODD) + text[max(at, end) :]
    return text


async def fuzz_bundle(folder, seed):
    chance = random.Random(seed)
    log_bundle(folder, save=lambda text: damaged(text, chance).encode())
    written(folder / "cluster/shop/objects.yaml", damaged(OBJECTS, chance))
    if seed % 2:
        shutil.copy(SAMPLE / "incident.json", folder)
    unchecked = (await report_on(folder))["unchecked"]
    assert not [note for note in unchecked if "gathering failed" in note], seed


def fuzz_promql(seed):
    rule = (
        'sum by (a) (rate(b{c=~"5.."}[5m] offset 1h)) / on (a) max_over_time(d[1h:1m]) > bool 0.5'
    )
    try:
        assert str(parse(damaged(rule, random.Random(seed))))
    except BadInput as error:
        assert str(error)  # noqa: PT017


def test_a_duration_that_makes_the_parser_panic_is_refused():
    with pytest.raises(BadInput, match="not standard PromQL"):
        parse("rate(a[1e999])")


async def test_damaged_input_gives_a_result_or_a_clear_refusal(tmp_path):
    for seed in (*range(60), 3201):
        await fuzz_bundle(tmp_path / str(seed), seed)
    for seed in range(2000):
        fuzz_promql(seed)
