"""Makes a faster-whisper model from openai/whisper-tiny, without torch. Usage: convert_whisper.py FOLDER"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from ctranslate2.specs import WhisperSpec
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

source = Path(snapshot_download("openai/whisper-tiny", allow_patterns=["model.safetensors", "*.json"]))
weights = {
    name.removeprefix("model."): value for name, value in load_file(source / "model.safetensors").items()
}
shape, generation = (
    json.loads((source / f"{name}.json").read_text()) for name in ("config", "generation_config")
)


def linear(spec, *names):
    parts = [weights[f"{name}.weight"] for name in names]
    biases = [weights.get(f"{n}.bias", np.zeros(len(p), p.dtype)) for n, p in zip(names, parts, strict=True)]
    spec.weight, spec.bias = np.concatenate(parts), np.concatenate(biases)


def norm(spec, name):
    spec.gamma, spec.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]


def attention(spec, name, *groups):
    norm(spec.layer_norm, f"{name}_layer_norm")
    for layer, group in zip(spec.linear, (*groups, ["out"]), strict=True):
        linear(layer, *(f"{name}.{part}_proj" for part in group))


model = WhisperSpec(
    *(shape[f"{s}_{n}"] for s in ("encoder", "decoder") for n in ("layers", "attention_heads"))
)
for side in ("encoder", "decoder"):
    stack = getattr(model, side)
    stack.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
    norm(stack.layer_norm, f"{side}.layer_norm")
    for number, layer in enumerate(stack.layer):
        prefix = f"{side}.layers.{number}."
        attention(layer.self_attention, prefix + "self_attn", "qkv")
        if side == "decoder":
            attention(layer.attention, prefix + "encoder_attn", "q", "kv")
        norm(layer.ffn.layer_norm, prefix + "final_layer_norm")
        linear(layer.ffn.linear_0, prefix + "fc1")
        linear(layer.ffn.linear_1, prefix + "fc2")
linear(model.encoder.conv1, "encoder.conv1")
linear(model.encoder.conv2, "encoder.conv2")
model.decoder.embeddings.weight = model.decoder.projection.weight = weights["decoder.embed_tokens.weight"]
model.config.suppress_ids = generation["suppress_tokens"]
model.config.suppress_ids_begin = generation["begin_suppress_tokens"]
model.config.lang_ids = sorted(generation["lang_to_id"].values())
model.config.alignment_heads = generation["alignment_heads"]
vocabulary = Tokenizer.from_file(str(source / "tokenizer.json")).get_vocab()
model.register_vocabulary(sorted(vocabulary, key=vocabulary.get))
model.validate()
model.optimize(quantization="int8")
model.save(sys.argv[1])
shutil.copy(source / "tokenizer.json", sys.argv[1])
