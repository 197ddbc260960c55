"""ONNX sessions that suit a small board."""

import os
from pathlib import Path
from typing import Any


def open_session(model: Path) -> Any:
    """One thread that never spins, no telemetry, and no arena that keeps its peak for ever."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_seed(0)  # Piper draws noise; this way `earshot say` gives the same take each time
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
