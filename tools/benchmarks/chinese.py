"""Character error and time of local Chinese recognition: python -m tools.benchmarks.chinese SPEECH_FOLDER

It hears each *-zh folder, scored where there is a transcripts.tsv, then commands made by espeak-ng.
"""

import argparse
import io
import resource
import statistics
import subprocess
import time
from pathlib import Path
from typing import IO

import soundfile
import soxr
from rapidfuzz.distance import Levenshtein

from device.answer.text import normalise
from device.asr.engines.whisper import RATE, Whisper
from device.locales import get_locale
from device.settings.load import load
from device.system.models.store import ModelStore

COMMANDS = ("现在几点了", "今天星期几", "设置一个五分钟的计时器", "取消计时器", "声音大一点", "再说一遍")


def measure(model: Whisper, name: str, clips: list[tuple[Path | IO[bytes], str]]) -> None:
    errors, size, times = 0, 0, []
    for file, said in clips:
        samples = soxr.resample(*soundfile.read(file, dtype="float32"), RATE)
        began = time.process_time()
        text, confidence = model.decode(samples)
        times.append(time.process_time() - began)
        print(f"  {confidence:.2f} {text}")
        if said:
            errors += Levenshtein.distance(normalise(text), normalise(said))
            size += len(normalise(said))
    score = f"{errors} of {size} characters wrong ({errors / size:.0%})" if size else "no transcripts"
    print(f"{name}: {score}; CPU median {statistics.median(times):.2f} s, most {max(times):.2f} s")


def spoken(text: str) -> IO[bytes]:
    return io.BytesIO(subprocess.check_output(["espeak-ng", "-v", "cmn-latn-pinyin", "--stdout", text]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    root = parser.parse_args().folder
    store = ModelStore(load().settings.models)
    store.ensure([get_locale("zh").recogniser])
    model = Whisper(store.path(get_locale("zh").recogniser))
    for folder in sorted(root.glob("*-zh")):
        table = folder / "transcripts.tsv"
        said = dict(line.split("\t") for line in table.read_text().splitlines()) if table.exists() else {}
        measure(
            model, folder.name, [(clip, said.get(clip.name, "")) for clip in sorted(folder.glob("*.flac"))]
        )
    measure(model, "espeak-ng", [(spoken(text), text) for text in COMMANDS])
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB")


if __name__ == "__main__":
    main()
