"""Scores the strong route with a model, or a person, that answers through files.

python -m benchmarks.relay FOLDER SET... [--wrong 20 --right 10 --seed 1 | --bundle SET/NAME ...]

Each SET holds a cases.json, or subfolders that do. FOLDER gets the requests under random ids and
a README.md for whoever answers, and nothing that tells which case is which. The scores are printed.
"""

import argparse
import asyncio
import json
import random
import re
import secrets
import threading
from contextlib import aclosing
from pathlib import Path
from statistics import median

from cli.bundles.scoring import judged, read_cases
from cli.investigate import outcome_of
from incidents.offline import OfflineRunner
from infra.settings import settings_from
from testsupport.model_server import ModelServer, Reply, tool_call

# Longer than anyone takes to answer, for every limit on time that a model's call falls under.
_PATIENCE = 86_400

README = """\
# You are the model

Each `ID-N.request.txt` is request N of investigation ID. Answer it by writing `ID-N.answer.json`
beside it, and go by nothing but that investigation's requests. After the first, a request file
holds only what is new, unless the prompt was rewritten. An answer is one of:

    {"calls": [{"tool": "kube_logs", "arguments": {"name": "cart"}}]}

    {"summary": "...", "cause": "...", "component": "cart", "kind": "oom",
     "citations": ["tool-1"], "quote": "...", "steps": [], "confidence": "high"}

The first only if the request offers tools, and with up to 8 calls. The request explains the second.
`WAITING` lists the requests that have no usable answer yet, and why. `DONE` appears at the end.
"""


class Relay(ModelServer):
    """The model's name in a request is the id of its investigation."""

    def __init__(self, folder):
        super().__init__(self._relayed)
        self._folder, self._shown, self._waiting = folder, {}, {}
        self._listing, self._closed = threading.Lock(), threading.Event()

    def __exit__(self, *_):
        self._closed.set()
        super().__exit__()

    def _relayed(self, request):
        name = f"{request.model}-{sum(one.model == request.model for one in self.requests)}"
        parts, earlier = _parts(request), self._shown.get(request.model, [])
        self._shown[request.model] = parts
        new = parts[len(earlier) :] if parts[: len(earlier)] == earlier else parts
        (self._folder / f"{name}.request.txt").write_text("\n\n".join(new or parts) + "\n")
        while not self._closed.wait(0.3):
            try:
                reply = _reply((self._folder / f"{name}.answer.json").read_text())
            except FileNotFoundError:
                self._note(name, "no answer")
            except (ValueError, LookupError, TypeError) as error:  # or it is half written
                self._note(name, f"write it again: {error!r}")
            else:
                self._note(name, None)
                return reply
        return Reply(status=503, raw=b"{}")

    def _note(self, name, why):
        with self._listing:
            if self._waiting.get(name) != why:
                self._waiting[name] = why
                lines = (f"{one}: {why}\n" for one, why in self._waiting.items() if why)
                (self._folder / "WAITING").write_text("".join(lines))


def _parts(request):
    def signature(tool):
        schema = tool["parameters"]
        names = (
            name + "?" * (name not in schema.get("required", ())) + f": {field.get('type')}"
            for name, field in schema.get("properties", {}).items()
        )
        return f"{tool['name']}({', '.join(names)}): {tool['description']}"

    def told(message):
        calls = (one["function"] for one in message.get("tool_calls", ()))
        said = [message["content"], *(f"{call['name']} {call['arguments']}" for call in calls)]
        return "\n".join([f"## {message['role']}", *filter(None, said)])

    tools = [signature(one["function"]) for one in request.body.get("tools", ())]
    return ["\n".join(["## tools", *(tools or ["none"])]), *map(told, request.messages)]


def _reply(text):
    if "calls" not in (answer := dict(json.loads(text))):
        return Reply(text)
    return Reply(tool_calls=[tool_call(one["tool"], one["arguments"]) for one in answer["calls"]])


async def _investigated(case, route, settings):
    async with aclosing(OfflineRunner(settings)) as runner:
        outcome = await outcome_of(runner, settings, case.path, route)
    say = {} if isinstance(outcome, str) else outcome["report"].get("model_say", {})
    gaps = [] if isinstance(outcome, str) else outcome["report"]["unchecked"]
    refusals = [gap for gap in gaps if re.match("model|investigation", gap)]
    return judged(case, route, outcome, 0) | {"stance": say.get("stance"), "notes": refusals}


async def _chosen(cases, given):
    """Each with code's own result. Only as many are investigated as the choice needs."""
    if given.bundle:
        by_name = {f"{case.set}/{case.bundle}": case for case in cases}
        cases, room = [by_name[name] for name in given.bundle], [len(given.bundle)] * 2
    else:
        random.Random(given.seed).shuffle(cases)
        room = [given.wrong, given.right]
    chosen, settings = [], settings_from({"models": {"enabled": False}})
    for case in cases:
        if not any(room):
            break
        result = await _investigated(case, "none", settings)
        if room[result["right"]] and not result["error"]:
            room[result["right"]] -= 1
            chosen.append((case, result))
    random.Random(given.seed).shuffle(chosen)
    return chosen


async def measure(given):
    cases = [case for folder in given.sets for case in read_cases(folder)]
    chosen = await _chosen(cases, given)
    # Gathering has time limits of its own, which a crowd on few cores would trip.
    gathering = asyncio.Semaphore(2)

    async def relayed(case, before):
        name = secrets.token_hex(3)
        model = {"model": name, "base_url": relay.url, "timeout": _PATIENCE}
        model |= {"input_price": 0, "output_price": 0}
        values = {"models": {"strong": model}, "investigator": {"max_time": _PATIENCE}}
        async with gathering:
            work = asyncio.create_task(_investigated(case, "strong", settings_from(values)))
            while not work.done() and not any(one.model == name for one in relay.requests):
                await asyncio.wait([work], timeout=0.2)
        return await work | {"id": name, "code_right": before["right"]}

    with Relay(given.folder) as relay:
        return await asyncio.gather(*(relayed(*pair) for pair in chosen))


def _print(results):
    def tokens(one):
        return one["usage"]["input_tokens"] if one["usage"] else 0

    for one in results:
        verdict = f"{'right' if one['right'] else 'WRONG'}, {one['stance']}, {tokens(one):,} tokens"
        print(f"{one['id']} {one['set']}/{one['bundle']}: {verdict}", one["error"] or "")
        if not one["right"]:
            print(f"  said {one['diagnosis']}, was {one['expected']}", *one["notes"])
    for title, was_right in (("Code was wrong or declined", False), ("Code was right", True)):
        if part := [one for one in results if one["code_right"] == was_right]:
            right = sum(one["right"] for one in part)
            spoiled = f", {len(part) - right} spoiled" * was_right
            print(
                f"{title}: {right} of {len(part)} right{spoiled},"
                f" {sum(one['component_right'] for one in part)} in the component;"
                f" median input {median(map(tokens, part)):,.0f} tokens, at four characters each"
            )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--bundle", nargs="+", help="these cases, such as lab/case-001.tar.gz")
    parser.add_argument("--wrong", type=int, default=20, help="cases that code misses or declines")
    parser.add_argument("--right", type=int, default=10, help="cases that code gets right")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    if given.folder.exists():
        parser.error(f"{given.folder} exists already")
    given.folder.mkdir(parents=True)
    (given.folder / "README.md").write_text(README)
    try:
        _print(asyncio.run(measure(given)))
    finally:
        (given.folder / "DONE").touch()


if __name__ == "__main__":
    main()
