import threading
from math import inf

import pytest

from device.messages.errors import Fault, ServiceError
from device.messages.replying import Part
from device.runtime.health.problems import Faults
from device.system.net import fallback_chain as failover
from device.system.net.fallback_chain import FallbackChain, FallbackLimits, Provider
from tools.emulators import wait_until

DOWN = ServiceError(Fault.UNREACHABLE, "Down.")


def provider(name, probe=float, budget_s=inf, **more):
    return Provider(None, name, f"tts.{name}", probe, FallbackLimits(inf, budget_s), **more)


@pytest.fixture
def watched():
    chains = []

    def watched(*providers):
        chains.append(chain := FallbackChain(providers))
        (faults := Faults()).watch(Part.TTS, [chain])
        return chain, lambda: [code for code, _ in faults.problems()]

    yield watched
    for chain in chains:
        chain.close()
    wait_until(lambda: "probe" not in {thread.name for thread in threading.enumerate()})


@pytest.mark.parametrize("fault", [Fault.KEY_REFUSED, Fault.NO_CREDIT, Fault.RATE_LIMITED])
def test_a_failure_is_named_and_so_is_the_fallback(watched, fault):
    chain, codes = watched(first := provider("a"), second := provider("b"))
    assert chain.best is first and not codes()
    first.failed(ServiceError(fault, "No."))
    assert chain.best is second and codes() == [f"tts_{fault}", "tts_fallback"]
    assert list(chain.in_turn()) == [(second, False), (first, False)]
    second.failed(DOWN)
    assert codes() == [f"tts_{fault}", "tts_unreachable"]


def test_probes_go_on_until_it_is_well_and_then_stop(watched, monkeypatch):
    monkeypatch.setattr(failover, "USUAL_PAUSES_S", (0.01, 0.02))
    results = [DOWN, ZeroDivisionError(), 5.0, 0.1]

    def probe():
        if isinstance(result := results.pop(0), Exception):
            raise result
        return result

    chain, codes = watched(first := provider("a", probe, budget_s=1), provider("b"))
    first.failed(DOWN)
    wait_until(lambda: chain.best is first and not codes())
    assert not results and not chain.settled


def test_pauses_are_jittered_and_grow_until_a_real_turn_is_served():
    def pause_s(one, error=DOWN):
        one.failed(error)
        one.recover()
        return one._due - one.failed_at

    one = provider("a")
    for longest in (5, 10, 20, 40, 80, 120, 120):
        assert longest / 2 <= round(pause_s(one), 3) <= longest
    one.served()
    assert pause_s(one) <= 5
    assert len({round(pause_s(provider("b")), 4) for _ in range(9)}) > 4
    assert pause_s(provider("c"), ServiceError(Fault.KEY_REFUSED, "No.")) >= 30


def test_a_slow_provider_gives_way_but_not_to_the_last_resort(watched):
    slow, other, robot = provider("a", budget_s=1), provider("b"), provider("c", last_resort=True)
    chain, codes = watched(slow, other, robot)
    for latency_s in (2, 0.5, 0.5, 0.5, 0.5, 2, 2):
        slow.served(latency_s)
    assert chain.best is slow
    slow.served(2)
    assert chain.best is other and codes() == ["tts_slow", "tts_fallback"]
    other.failed(DOWN)
    assert chain.best is slow


@pytest.mark.parametrize(
    ("budget_ms", "share_s", "limits"),
    [(0, 2, (2, 1.5)), (400, 2, (2, 0.4)), (6000, 2, (8, 6)), (0, None, (inf, inf)), (400, None, (inf, 0.4))],
)
def test_limits(budget_ms, share_s, limits):
    assert FallbackLimits.of(budget_ms, share_s) == FallbackLimits(*limits)
