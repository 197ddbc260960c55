"""The generated parts of docs/reference/ follow the code."""

from tools.reference import FOLDER, pages, settings


def test_no_page_is_stale():
    stale = [path.name for path, text in pages().items() if path.read_text() != text]
    assert stale == [], "Run: python -m tools.reference"


def test_a_setting_keeps_its_meaning_and_gets_its_default_and_bounds():
    page = settings("| `audio.volume`, `audio.gone` | `5` | text | how loud |\n")
    assert page.startswith("| `audio.volume` | `80` | integer 0…100 | how loud |\n")
    assert "audio.gone" not in page
    assert "| `audio.quiet_volume` | `40` | integer 0…100 | |\n" in page


def test_every_setting_has_a_meaning():
    rows = [line for line in (FOLDER / "settings.md").read_text().splitlines() if line.startswith("| `")]
    assert rows and [row for row in rows if row.endswith("| |")] == []
