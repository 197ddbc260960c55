"""How long the memory takes to search 10,000 facts. Run: python -m tools.benchmarks.recall"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from sqlite3 import Connection

from device.actions.matching import fingerprint, terms
from device.actions.memory import tables as facts
from device.actions.memory.store import TOLD, MemoryStore
from device.settings.schema import DeviceSettings, Settings
from device.system.store.database import Database

FACTS, QUESTIONS, TARGET_MS = 10_000, 100, 10.0
# Each list has ten words, so each word is in a tenth of the facts. "House" and "家里" are in all.
PARTS = {
    "en": (
        "Anna Ben Carla David Emma Frank Grace Henry Iris Jack",
        "red blue green yellow black white grey brown pink orange",
        "keys wallet passport glasses umbrella charger scarf notebook torch camera",
        "kitchen garage attic cellar hall bedroom study porch shed bathroom",
    ),
    "zh": (
        "爸爸 妈妈 爷爷 奶奶 哥哥 姐姐 弟弟 妹妹 叔叔 阿姨",
        "红色 蓝色 绿色 黄色 黑色 白色 灰色 棕色 粉色 橙色",
        "钥匙 钱包 护照 眼镜 雨伞 充电器 围巾 笔记本 手电筒 相机",
        "厨房 车库 阁楼 地下室 门厅 卧室 书房 阳台 仓库 浴室",
    ),
}
FACT = {"en": "{0}'s {1} {2} can be found in the house, in the {3}", "zh": "{0}的{1}{2}放在家里的{3}"}
ASKED = {
    "exact": {"en": "where is {0}'s {1} {2}", "zh": "{0}的{1}{2}在哪里"},
    "common": {"en": "what is in the house", "zh": "家里有什么"},
    "long": {
        "en": "I looked round the house and the {3} for {0}'s {1} {2}, then the kitchen, garage, attic, "
        "cellar and hall, and found only a red scarf, a blue torch and a green wallet",
        "zh": "我在家里和{3}找{0}的{1}{2}，又找了厨房、车库、阁楼和卧室，只看到红色围巾和蓝色钱包",
    },
}


def _fill(texts: list[str], db: Connection) -> None:
    for text in texts:
        words, bigrams = terms(text)
        facts.add(db, text, words + bigrams, TOLD, fingerprint(text))


def _measure(language: str, folder: str) -> bool:
    chance = random.Random(0)
    rows = chance.sample(list(product(*map(str.split, PARTS[language]))), FACTS)
    texts = [FACT[language].format(*row) for row in rows]
    Database(Path(folder, "memory"), facts.SCHEMA, facts.VERSION).write(partial(_fill, texts))
    memory, good = MemoryStore(Settings(device=DeviceSettings(state_dir=folder))), True
    calls: dict[str, Callable[[str], object]] = {
        "recall": memory.recall,
        "context": partial(memory.context, budget=6000),
    }
    for (kind, template), (name, call) in product(ASKED.items(), calls.items()):
        times, cpu, right = [], [], 0
        for row in chance.sample(rows, QUESTIONS):
            start, cpu_start = time.perf_counter(), time.thread_time()
            found = call(template[language].format(*row))
            times.append(1000 * (time.perf_counter() - start))
            cpu.append(1000 * (time.thread_time() - cpu_start))
            right += FACT[language].partition("{2}")[0].format(*row) + row[2] in str(found)
        p50, p95 = (sorted(times)[QUESTIONS * share // 100] for share in (50, 95))
        cpu_p95 = sorted(cpu)[QUESTIONS * 95 // 100]  # holds on a busy machine too
        score = f"  found {right}/{QUESTIONS}" if kind == "exact" else ""
        figures = f"p50 {p50:5.2f} ms  p95 {p95:5.2f} ms  CPU p95 {cpu_p95:5.2f} ms"
        print(f"{language} {name:8}{kind:7} {figures}{score}")
        good &= p95 < TARGET_MS and (kind != "exact" or right == QUESTIONS)
    return good


def main() -> int:
    results = []
    for language in PARTS:
        with tempfile.TemporaryDirectory() as folder:
            results.append(_measure(language, folder))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
