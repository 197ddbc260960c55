"""Piper's own process. Piper is GPL-3.0, and this is the only module that imports it."""

import json
import sys
from pathlib import Path
from typing import Any

from device.system.workers.onnx import open_session
from device.system.workers.protocol import serve

SENTENCE_GAP_S, CLAUSE_GAP_S = 0.15, 0.05


def main() -> None:
    model = Path(sys.argv[1])
    session = open_session(model)
    from piper import PiperConfig, PiperVoice

    config = PiperConfig.from_dict(json.loads(Path(f"{model}.json").read_text(encoding="utf-8")))
    config.length_scale /= float(sys.argv[2])
    voice = PiperVoice(session, config)

    def handle(request: dict[str, Any], _: bytes) -> tuple[dict[str, Any], bytes]:
        text = request["text"].replace("[", "(").replace("]", ")")  # Piper reads [[...]] as phonemes
        # Piper leaves no room after its last sound.
        long, short = (bytes(2 * round(config.sample_rate * s)) for s in (SENTENCE_GAP_S, CLAUSE_GAP_S))
        pcm = long.join(chunk.audio_int16_bytes for chunk in voice.synthesize(text))
        return {"rate": config.sample_rate}, pcm + (long if text.endswith(tuple(".!?。！？")) else short)

    handle({"text": "Warming up."}, b"")
    serve(handle)


if __name__ == "__main__":
    main()
