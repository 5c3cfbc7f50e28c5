"""A small real model behind llama.cpp's OpenAI-compatible server.

It shows real requests and real token counts with no API key. It is too small to trust.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from cli.local.cache import cached
from cli.local.children import LOOPBACK, CannotStart, Child, answers, free_ports
from cli.local.programs import Program, find, run_fetcher
from cli.local.progress import say

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"
# 6 GB to fetch. It writes sound reports, in a minute or two each on two cores.
LARGEST = "HuggingFaceTB/SmolLM3-3B"

LLAMA = Program(
    names=("llama-server",),
    conda_spec="llama.cpp * cpu*",
    advice="llama.cpp (brew install llama.cpp, or https://github.com/ggml-org/llama.cpp/releases)",
)
_CONVERTER_NEEDS = ("gguf", "huggingface_hub", "ml_dtypes", "safetensors")
_FETCH_TIMEOUT = 1800
_CONTEXT = 8192


@dataclass(frozen=True)
class LocalModel:
    base_url: str
    model: str
    # llama.cpp lets any web page call it, so it is given a key.
    api_key: str = field(repr=False)

    def settings(self) -> dict[str, object]:
        """The table for `models.cheap` or `models.strong`."""
        return {
            "model": self.model,
            "base_url": self.base_url,
            "api_key": self.api_key,
            "input_price": 0,
            "output_price": 0,
            "timeout": 600,
        }


@contextmanager
def local_model(name: str = SMALL, *, threads: int | None = None) -> Iterator[LocalModel]:
    """Serve a SmolLM model, named as on Hugging Face, on loopback. Counters are at /metrics."""
    weights = _weights(name)
    [port] = free_ports(1)
    served = LocalModel(f"http://{LOOPBACK}:{port}/v1", name.split("/")[-1], secrets.token_hex(16))
    options = {
        "--model": weights,
        "--alias": served.model,
        "--host": LOOPBACK,
        "--port": port,
        "--ctx-size": _CONTEXT,
        "--parallel": 1,
        # Its threads spin while they wait, so one that shares a core slows all the others.
        "--threads": threads or max(1, (os.cpu_count() or 2) // 2),
    }
    if "SmolLM3" in name:
        options["--reasoning-budget"] = 0
        options["--chat-template-kwargs"] = '{"enable_thinking":false}'
    else:
        options["--chat-template-file"] = Path(__file__).with_name("chat_template.jinja")
    command = [str(find(LLAMA, _FETCH_TIMEOUT)), "--jinja", "--metrics"]
    command += [str(part) for option in options.items() for part in option]
    key = {"LLAMA_API_KEY": served.api_key}
    with Child("llama.cpp", command, environment=key, grace=0) as child:
        child.wait_until(lambda: answers(f"http://{LOOPBACK}:{port}/health"), timeout=180)
        yield served


def _weights(name: str) -> Path:
    def fetch(folder: Path) -> None:
        if absent := [module for module in _CONVERTER_NEEDS if not find_spec(module)]:
            raise CannotStart(
                f"converting it needs {', '.join(absent)}. In Tocsin's folder, run: "
                ".venv/bin/python -m pip install -e '.[local-model]'"
            )
        say(f"Fetching {name} from Hugging Face into {folder} (only this once) ...")
        run_fetcher("cli.local.smollm", name, folder, _FETCH_TIMEOUT)

    try:
        return cached(name.replace("/", "--"), fetch, _FETCH_TIMEOUT) / "model.gguf"
    except CannotStart as error:
        raise CannotStart(f"the local model {name} could not be fetched: {error}") from None
