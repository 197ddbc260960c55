"""The training loop."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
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
