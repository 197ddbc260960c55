import pytest

from device.actions.base import HouseholdHooks
from device.actions.household import Household
from tests.answer.support import Knob, Speaker, settings_of
from tools.emulators import Cloud


@pytest.fixture
def llm():
    with Cloud() as cloud:
        yield cloud.chat


@pytest.fixture
def household(tmp_path):
    """The daemon's real actions. `calls` has those that ran without an error."""
    home = Household(
        settings_of(device={"state_dir": str(tmp_path)}), Knob(), HouseholdHooks(*[lambda *_: None] * 5)
    )
    actions, run = home.actions, home.actions.run
    actions.calls = []

    def noting(name, args, door):
        sentence = run(name, args, door)
        actions.calls.append((name, dict(args)))
        return sentence

    actions.run = noting
    yield actions
    home.close()


@pytest.fixture
def speaker():
    made = []

    def speaker(chat=None, **more):
        if chat:
            more["llm"] = {"provider": "openai", "url": chat.url} | more.get("llm", {})
        made.append(Speaker(**more))
        return made[-1]

    yield speaker
    for one in made:
        one.answerer.close()
