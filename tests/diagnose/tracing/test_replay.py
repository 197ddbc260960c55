"""Whatever came before a turn and in whatever order, it gets a trace that replays exactly."""

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize

from device.diagnose.tracing import splitter as traces_cutter
from device.diagnose.tracing import traces
from device.diagnose.tracing.replay import replay
from device.diagnose.tracing.stages import stages_ms
from device.messages.replying import Report
from tests.core import test_any_order
from tests.support.scene import Scene, policy


class Cut(Scene):
    def __init__(self, *limits):
        super().__init__(*limits)
        self.policy = msgspec.to_builtins(policy(*limits), str_keys=True)
        self.cutter = traces_cutter.TraceSplitter(self.core)

    def send(self, event):
        commands = super().send(event)
        takes = self.cutter.note(self.now, event, commands)
        assert [take.report for take in takes if take.report] == [c for c in commands if type(c) is Report]
        for take in takes:
            summary = traces.Summary(id="a", time="", outcome=take.outcome)
            data = traces.encode([summary, traces.Start(self.policy, take.core, take.first), *take.steps])
            decisions = replay(traces.parse(data, "a"))
            assert [one.commands for one in decisions] == [one.recorded for one in decisions]
            if take.report:
                stages = stages_ms(take.steps, take.report)
                assert min(stages.values()) >= 0
                assert sum(stages.values()) == take.report.timings_ms.get(
                    "end_to_audio", sum(stages.values())
                )
        return commands


class Replayed(test_any_order.AnyOrder):
    @initialize(mode=st.sampled_from(["open", "open", "wake", "button"]))
    def build(self, mode):
        test_any_order.AnyOrder.build(self, mode, True, True)
        self.scene = Cut(f"listen.mode={mode}", "turn.max_utterance_s=4")


TestReplayed = Replayed.TestCase
TestReplayed.settings = settings(max_examples=60, stateful_step_count=40, derandomize=True, deadline=None)
