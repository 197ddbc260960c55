import json
import re
from pathlib import Path

import msgspec

from device.settings.schema import Settings
from device.settings.walk import leaves

PAGE = Path(__file__).parents[2] / "docs/reference/settings.md"


def test_the_page_gives_every_setting_with_its_default_and_no_other():
    written = {
        key: json.loads(default.strip("` ")) if "`" in default else None
        for names, default in re.findall(r"^\| (`[^|]+)\|([^|]+)\| *\S.+\|$", PAGE.read_text(), re.M)
        for key in re.findall("`(.+?)`", names)
    }
    empty = ("", (), {})
    assert written == {
        key: None if value in empty else json.loads(msgspec.json.encode(value))
        for key, value in leaves(Settings())
    }
