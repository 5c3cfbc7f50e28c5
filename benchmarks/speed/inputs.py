"""Made-up files for the commands that need no server, at any size."""

import json
import random
import shutil
from importlib.resources import files

import yaml

from cli.samples import warehouse

_MINUTES, _FAULT_AT, _EPOCH = 120, 100, 1_800_000_000


def cluster(folder, workloads):
    """The sample bundle, with as many more healthy workloads of five pods."""
    shutil.copytree(str(files("cli.samples") / "cluster"), folder)
    shop = folder / "cluster/shop"
    objects = yaml.safe_load((shop / "objects.yaml").read_text())["items"]
    frontend = [one for one in objects if one["metadata"].get("name", "").startswith("frontend")]
    copies = [one for one in frontend if one["kind"] not in ("Pod", "Event")]
    pod = next(one for one in frontend if one["kind"] == "Pod")
    for number in range(5):
        name = pod["metadata"]["name"][:-1] + str(number)
        copies.append(pod | {"metadata": pod["metadata"] | {"name": name}})
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": copies}, default=str)
    for number in range(workloads):
        (shop / f"app{number}.json").write_text(text.replace("frontend", f"app{number}"))
    return folder


def cases(folder, count):
    """Labelled copies of the sample bundle."""
    bundles = [cluster(folder / f"case{number}", 0).name for number in range(count)]
    rows = [{"bundle": name, "component": "checkout", "kind": "other"} for name in bundles]
    (folder / "cases.json").write_text(json.dumps(rows))
    return folder


def metrics(path, services):
    """The arguments of `suspects` for two hours of metrics, in which one service slows down."""
    chance = random.Random(0)
    names = ("latency", "errors", "requests", "cpu", "memory")
    columns = [f"app{number}::{name}" for number in range(services) for name in names]
    with path.open("w") as file:
        print("time", *columns, sep=",", file=file)
        for minute in range(_MINUTES):
            values = [round(chance.gauss(100, 3), 2) for _ in columns]
            values[0] *= 5 if minute >= _FAULT_AT else 1
            print(_EPOCH + 60 * minute, *values, sep=",", file=file)
    return path, "--at", _EPOCH + 60 * (_FAULT_AT + 5)


def tables(folder, scale):
    """The URL of the sample warehouse, with `scale` times its orders."""
    warehouse.build(folder, scale)
    return f"sqlite:///{folder / 'warehouse.db'}"
