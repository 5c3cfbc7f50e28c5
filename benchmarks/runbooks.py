"""How often the right runbook is offered, and how often a wrong one.

    python -m benchmarks.runbooks FOLDER [--queries FILE] [--misses] [--scale 5000]

FOLDER holds corpus/, with the runbooks, and queries.json: a list of {alertname, summary,
description, labels, expected_runbook}, where expected_runbook is null for an alert with none.
The two JSON files beside this one are such lists, and wiki/ is such a folder, all model-written and
model-labelled. Do not tune on held_out_alerts.json.
"""

import argparse
import asyncio
import json
import re
import resource
import shutil
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from evidence.sources import Sources
from graphs.context import GatherContext
from graphs.gather.runbooks import flow
from infra.settings import settings_from


def context_for(folder):
    settings = settings_from({"runbooks": {"dir": str(folder)}})
    return GatherContext(settings, Sources(settings), lambda *event: None)


def subject_for(query, named):
    name = {"alertname": query["alertname"]} if named and query.get("alertname") else {}
    return {
        "title": query["summary"] or query["description"],
        "description": query["description"],
        "labels": {**query.get("labels", {}), **name},
        "alerts": [],
        "asked": query.get("asked", False),
    }


async def offered(context, query, named):
    result = await flow.graph.ainvoke({"subject": subject_for(query, named)}, context=context)
    return next((finding["data"]["path"] for finding in result.get("findings", [])), None)


async def offered_without_its_own(corpus, queries, named):
    """Each alert against the corpus less its own runbook, which leaves its nearest kin."""
    with TemporaryDirectory() as scratch:
        folder = shutil.copytree(corpus, Path(scratch, "corpus"), copy_function=shutil.copyfile)
        for inner in (folder, *folder.rglob("*/")):
            inner.chmod(0o700)
        offers = []
        for query in queries:
            own = folder / query["expected_runbook"]
            hidden = own.rename(own.with_suffix(".hidden"))
            offers.append(await offered(context_for(folder), query, named))
            hidden.rename(own)
        return offers


def share(count, total):
    return f"{count / total:.3f} ({count}/{total})" if total else "-"


async def accuracy(corpus, queries, options):
    context = context_for(corpus)
    known = [query for query in queries if query["expected_runbook"]]
    unknown = [query for query in queries if not query["expected_runbook"]]
    for named in (True, False):
        offers = [(query, await offered(context, query, named)) for query in known + unknown]
        misses = [(query, path) for query, path in offers if path != query["expected_runbook"]]
        wrong = sum(1 for query, path in misses if path and query["expected_runbook"])
        silent = sum(1 for _, path in misses if not path)
        print("With the alert's name" if named else "From summary and description alone")
        print(f"  top-1                        {share(len(known) - wrong - silent, len(known))}")
        print(f"  another runbook offered      {share(wrong, len(known))}")
        print(f"  none offered                 {share(silent, len(known))}")
        print(f"  offers where there is none   {share(len(misses) - wrong - silent, len(unknown))}")
        if options.leave_out:
            left = await offered_without_its_own(corpus, known, named)
            print(f"  offers with its own removed  {share(sum(map(bool, left)), len(known))}")
        for query, path in misses if options.misses else []:
            print(f"    {query.get('alertname') or query['summary']}: {path}")


def multiply(corpus, folder, files):
    originals = sorted(corpus.rglob("*.md"))
    for number in range(files):
        copy, original = divmod(number, len(originals))
        path = originals[original]
        team = "Team" + "".join(chr(ord("a") + int(digit)) for digit in str(copy))
        name = f"{team}{path.stem}" if copy else path.stem
        text = re.sub(r"(?m)^title:.*", f"title: {name}", path.read_text())
        Path(folder, f"{name}.md").write_text(text.replace(path.stem, name))


async def speed(corpus, queries, files):
    with TemporaryDirectory() as scratch:
        multiply(corpus, scratch, files)
        await asyncio.sleep(2)  # so that the files' times are trusted
        context = context_for(scratch)
        known = [query for query in queries if query["expected_runbook"]]
        print(f"{files} files")
        for named, way in ((True, "by name"), (False, "by search")):
            times = []
            for query in known:
                started = time.perf_counter()
                await offered(context, query, named)
                times.append(time.perf_counter() - started)
            median = statistics.median(times) * 1000
            print(f"  {way:10} first {times[0]:.2f} s, then a median of {median:.1f} ms")
        print(f"  peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--queries", type=Path, help="in place of FOLDER/queries.json")
    parser.add_argument("--misses", action="store_true", help="list each miss")
    parser.add_argument("--leave-out", action="store_true", help="also hide each alert's runbook")
    parser.add_argument("--scale", type=int, metavar="FILES", help="time a folder this large")
    options = parser.parse_args()
    queries = json.loads((options.queries or options.folder / "queries.json").read_text())
    corpus = options.folder / "corpus"
    if options.scale:
        asyncio.run(speed(corpus, queries, options.scale))
    else:
        asyncio.run(accuracy(corpus, queries, options))


if __name__ == "__main__":
    main()
