"""The training loop, and the export to ONNX."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch

WARM_UP = 0.03


def fit(
    model: torch.nn.Module, losses: Callable[[], torch.Tensor], peak: float, minutes: float, checkpoint: Path
) -> None:
    """Trains for that long, from the checkpoint if there is one. `losses` gives a batch's loss, in parts."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    if checkpoint.exists():
        model.load_state_dict(torch.load(checkpoint))
        peak /= 2
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.03)
    began, steps, recent = time.monotonic(), 0, []
    while (done := (time.monotonic() - began) / 60 / minutes) < 1:
        optimiser.param_groups[0]["lr"] = peak * min(done / WARM_UP + 0.01, 1, 1.6 * (1 - done))
        parts = losses()
        optimiser.zero_grad()
        parts.sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        recent.append(parts.detach().numpy())
        if (steps := steps + 1) % 50 == 0:
            print(f"{done:4.0%} step {steps}: {np.mean(recent, axis=0).round(4)}", flush=True)
            torch.save(model.state_dict(), checkpoint)
            recent = []
    torch.save(model.state_dict(), checkpoint)


def export(model: torch.nn.Module, inputs: dict[str, torch.Tensor], outputs: list[str], path: Path) -> None:
    """To ONNX, with the weights stored as 16-bit floats. The first input may be of any length."""
    axes = {next(iter(inputs)): {1: "frames"}}
    names = {"input_names": list(inputs), "output_names": outputs}
    torch.onnx.export(model.eval(), tuple(inputs.values()), path, dynamic_axes=axes, dynamo=False, **names)
    saved = onnx.load(path)
    for weight in saved.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT:
            name, half = weight.name, onnx.numpy_helper.to_array(weight).astype(np.float16)
            weight.CopyFrom(onnx.numpy_helper.from_array(half, f"{name}.half"))
            saved.graph.node.insert(
                0, onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT)
            )
    onnx.save(saved, path)
