"""Turns Whisper's published weights into an 8-bit CTranslate2 model.

CTranslate2's own converter needs torch, and its output changes with its version. This one holds a
tensor at a time and always writes the same bytes, so the manifest can pin them.
"""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Variables = Iterator[tuple[str, NDArray[Any]]]
FORMAT, SPEC, REVISION = 6, "WhisperSpec", 3
TYPES = ("float32", "int8", "int16", "int32")
GELU = 3
ROWS = 2048  # quantised at a time


class _Weights:
    """A .safetensors file of float32: the size of a JSON index, the index, the data."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self._index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            self._start = file.tell()

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        entry = self._index[f"model.{name}"]
        at = self._start + entry["data_offsets"][0]
        return np.memmap(self._path, "<f4", "r", at, tuple(entry["shape"]))

    def norm(self, to: str, name: str) -> Variables:
        yield f"{to}/gamma", self[f"{name}.weight"]
        yield f"{to}/beta", self[f"{name}.bias"]

    def linear(self, to: str, *names: str) -> Variables:
        """Several layers with one input become one. A layer of keys has no bias."""
        weights = [self[f"{name}.weight"] for name in names]
        yield from _quantised(to, np.concatenate(weights))
        biases = [
            np.zeros(len(weight), np.float32) if name.endswith("k_proj") else self[f"{name}.bias"]
            for name, weight in zip(names, weights, strict=True)
        ]
        yield f"{to}/bias", np.concatenate(biases)

    def attention(self, to: str, name: str, *groups: str) -> Variables:
        yield from self.norm(f"{to}/layer_norm", f"{name}_layer_norm")
        for number, group in enumerate([*groups, "out"]):
            yield from self.linear(f"{to}/linear_{number}", *(f"{name}.{one}_proj" for one in group.split()))


def _quantised(to: str, weight: NDArray[np.float32]) -> Variables:
    peaks = np.maximum(weight.max(axis=1), -weight.min(axis=1))
    scale = np.float32(127) / np.where(peaks == 0, np.float32(127), peaks)
    small = np.empty(weight.shape, np.int8)
    for row in range(0, len(weight), ROWS):
        small[row : row + ROWS] = np.rint(weight[row : row + ROWS] * scale[row : row + ROWS, None])
    yield f"{to}/weight", small
    yield f"{to}/weight_scale", scale


def _variables(weights: _Weights, config: dict[str, Any]) -> Variables:
    for side in ("encoder", "decoder"):
        yield f"{side}/num_heads", np.array(config[f"{side}_attention_heads"], np.int16)
        yield f"{side}/position_encodings/encodings", weights[f"{side}.embed_positions.weight"]
        yield from weights.norm(f"{side}/layer_norm", f"{side}.layer_norm")
        for number in range(config[f"{side}_layers"]):
            to, name = f"{side}/layer_{number}", f"{side}.layers.{number}"
            yield from weights.attention(f"{to}/self_attention", f"{name}.self_attn", "q k v")
            if side == "decoder":
                yield from weights.attention(f"{to}/attention", f"{name}.encoder_attn", "q", "k v")
            yield from weights.norm(f"{to}/ffn/layer_norm", f"{name}.final_layer_norm")
            yield from weights.linear(f"{to}/ffn/linear_0", f"{name}.fc1")
            yield from weights.linear(f"{to}/ffn/linear_1", f"{name}.fc2")
    for name in ("conv1.weight", "conv1.bias", "conv2.weight", "conv2.bias"):
        yield f"encoder/{name.replace('.', '/')}", weights[f"encoder.{name}"]
    yield from _quantised("decoder/embeddings", weights["decoder.embed_tokens.weight"])
    for name, value in {"pre_norm": 1, "activation": GELU, "scale_embeddings": 0}.items():
        yield f"decoder/{name}", np.array(value, np.int8)


def _string(text: str) -> bytes:
    return struct.pack("<H", len(text) + 1) + text.encode() + b"\0"


def convert(source: Path, target: Path) -> None:
    """From model.safetensors, config.json and tokenizer.json, into another folder."""
    config = json.loads((source / "config.json").read_bytes())
    with (target / "model.bin").open("wb") as file:
        head, count = struct.pack("<I", FORMAT) + _string(SPEC) + struct.pack("<I", REVISION), 0
        file.write(head + bytes(4))
        for name, value in _variables(_Weights(source / "model.safetensors"), config):
            layout = (value.ndim, *value.shape, TYPES.index(value.dtype.name), value.nbytes)
            file.writelines([_string(name), struct.pack(f"<B{value.ndim}IBI", *layout), value.tobytes()])
            count += 1
        file.write(struct.pack("<I", 2))  # aliases: the output layer shares the embeddings
        for name in ("weight", "weight_scale"):
            file.write(_string(f"decoder/projection/{name}") + _string(f"decoder/embeddings/{name}"))
        file.seek(len(head))
        file.write(struct.pack("<I", count))
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    tokens |= {added["id"]: added["content"] for added in tokenizer["added_tokens"]}
    (target / "vocabulary.json").write_text(json.dumps([tokens[n] for n in range(config["vocab_size"])]))
    banned = {
        "suppress_ids": config["suppress_tokens"],
        "suppress_ids_begin": config["begin_suppress_tokens"],
    }
    (target / "config.json").write_text(json.dumps(banned))
