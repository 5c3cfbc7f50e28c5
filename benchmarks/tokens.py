"""Input tokens of a data incident with a runbook, beside a prompt that holds the source files.

python -m benchmarks.tokens [--rows 80,1000000] [--real]

The scripted server counts a token for every four characters. With --real, the same requests are
also counted by a real model's tokenizer, through llama.cpp.
"""

import argparse
import asyncio
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx

from cli.local.llama import LocalModel, local_model
from cli.local.redis import local_redis
from cli.samples import warehouse as demo
from testsupport.model_server import Request, count_tokens
from testsupport.tokens import RUNBOOK, build, requests_of


def real_count(model: LocalModel, request: Request) -> int:
    """The messages, the tools and the schema, since a hosted model bills all three."""
    parts = [request.body.get(part) for part in ("tools", "response_format")]
    text = "\n".join([request.text, *(json.dumps(part) for part in parts if part)])
    reply = httpx.post(
        f"{model.base_url.removesuffix('/v1')}/tokenize",
        json={"content": text},
        headers={"Authorization": f"Bearer {model.api_key}"},
        timeout=60,
    )
    return len(reply.raise_for_status().json()["tokens"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="80,1000000")
    parser.add_argument("--real", action="store_true")
    given = parser.parse_args()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(local_redis(root / "redis"))
        model = stack.enter_context(local_model()) if given.real else None
        print(f"{'':22}{'cheap, in all':>16}{'strong, first':>16}{'files in prompt':>18}")
        for case in [*given.rows.split(","), "demo"]:
            (folder := root / case).mkdir()
            if case == "demo":
                name, alert = "the demo, 4 sources", demo.build(folder)
                url = f"sqlite:///{folder / 'warehouse.db'}"
            else:
                name, (url, alert) = f"{int(case):,} rows", build(folder, int(case))
            sent = asyncio.run(requests_of(folder, url, alert, redis.url)).values()
            files = folder.glob(f"sources/**/{alert['labels']['date']}.*")
            baseline = count_tokens(RUNBOOK + "".join(file.read_text() for file in files))
            counts = "".join(f"{request.input_tokens:>16,}" for request in sent)
            print(f"{name:22}{counts}{baseline:>18,}")
            if model:
                counts = "".join(f"{real_count(model, request):>16,}" for request in sent)
                print(f"{'  real tokenizer':22}{counts}")


if __name__ == "__main__":
    main()
