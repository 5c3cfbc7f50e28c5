"""Downloads a SmolLM model and writes it as GGUF: `python -m cli.local.smollm NAME FOLDER`.

llama.cpp's own converter needs PyTorch, which is larger than these models.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 - teaches numpy the weights' bfloat16
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open

from cli.local.progress import say

_FILES = ["config.json", "tokenizer*.json", "chat_template.jinja", "model*.safetensors"]
# By `model_type`, which is also llama.cpp's name for the architecture.
_PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "smaug-bpe"}


def _fetch(name: str, folder: Path) -> None:
    source = folder / "download"
    snapshot_download(name, allow_patterns=_FILES, local_dir=source)
    say("converting it for llama.cpp")
    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(folder / "model.gguf", config["model_type"], use_temp_file=True)
    writer.add_name(name)
    _add_shape(writer, config)
    _add_vocabulary(writer, source, config)
    for shard in sorted(source.glob("*.safetensors")):
        _add_weights(writer, shard, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    shutil.rmtree(source)


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def _add_vocabulary(writer: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    numbers = tokenizer["model"]["vocab"] | added
    tokens = sorted(numbers, key=numbers.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def _add_weights(writer: gguf.GGUFWriter, shard: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    with safe_open(shard, "np") as file:
        for key in file.keys():  # noqa: SIM118 - not a mapping
            weights = file.get_tensor(key).astype(np.float32)
            if heads := rotary.get(key.split(".")[-2]):
                # Transformers keeps the halves of each rotated pair apart; llama.cpp interleaves.
                halves = weights.reshape(heads, 2, -1, weights.shape[1])
                weights = halves.swapaxes(1, 2).reshape(weights.shape)
            name = names.get_name(key, try_suffixes=(".weight",))
            if name is None:
                raise ValueError(f"it is not a SmolLM model: it has the weights {key}")
            if weights.ndim == 2:
                writer.add_tensor(name, gguf.quantize(weights, eight_bits), raw_dtype=eight_bits)
            else:
                writer.add_tensor(name, weights)


if __name__ == "__main__":
    try:
        _fetch(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:  # noqa: BLE001 - the hub, the network and the disk all fail here
        sys.exit(f"tocsin: {' '.join(str(error).split())[:400]}")
