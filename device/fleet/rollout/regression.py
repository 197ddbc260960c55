"""What changed between two health documents, and whether that is a regression."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from math import exp, lgamma

from device.messages.health import BUCKETS_MS, STAGES, Health, Histogram

COUNTERS = ("wasted_guesses", "vad_resets", "underruns", "card_dropouts", "reconnects")

CHANCE = 0.001  # low, since the question is asked again at every report
FEWEST_BEFORE = 20


@dataclass
class HealthDelta:
    """The turns, failures and latencies counted between health reports."""

    turns: int = 0
    failed: int = 0
    histograms: dict[str, Histogram] = field(default_factory=dict)
    failures: Counter[str] = field(default_factory=Counter)
    restarts: Counter[str] = field(default_factory=Counter)
    counters: Counter[str] = field(default_factory=Counter)

    @property
    def latency(self) -> Histogram:
        return self.histograms.get("end_to_audio") or Histogram()

    def add(self, more: "HealthDelta") -> None:
        self.turns += more.turns
        self.failed += more.failed
        for stage, one in more.histograms.items():
            self.histograms[stage] = self.histograms[stage] + one if stage in self.histograms else one
        self.failures.update(more.failures)
        self.restarts.update(more.restarts)
        self.counters.update(more.counters)


def _rise(old: dict[str, int], new: dict[str, int]) -> Counter[str]:
    return Counter({name: n - old.get(name, 0) for name, n in new.items() if n > old.get(name, 0)})


def _counters(health: Health) -> dict[str, int]:
    return {name: getattr(health, name) for name in COUNTERS}


def growth(old: Health | None, new: Health) -> HealthDelta:
    """Without `old`, all that this run has counted."""
    restarts = _rise(old.restarts.by_reason, new.restarts.by_reason) if old else Counter()
    if old and (old.boot != new.boot or old.uptime_s > new.uptime_s):
        old = None
    histograms = {}
    for stage in STAGES:
        before = (old and old.histograms.get(stage)) or Histogram()
        if (now := new.histograms.get(stage)) and now != before:
            counts = [max(b - a, 0) for a, b in zip(before.counts, now.counts, strict=True)]
            histograms[stage] = Histogram(counts, max(now.sum_ms - before.sum_ms, 0))
    return HealthDelta(
        max(new.turns.total - (old.turns.total if old else 0), 0),
        max(new.turns.failed - (old.turns.failed if old else 0), 0),
        histograms,
        _rise(old.failures if old else {}, new.failures),
        restarts,
        _rise(_counters(old) if old else {}, _counters(new)),
    )


def quantile(histogram: Histogram, share: float) -> float | None:
    """In ms, as Prometheus works it out: linear within a bucket, and no higher than the last bound."""
    rank, lower = share * sum(histogram.counts), 0
    if not rank:
        return None
    for bound, count in zip(BUCKETS_MS, histogram.counts, strict=False):
        if rank <= count:
            return lower + (bound - lower) * rank / count
        rank, lower = rank - count, bound
    return lower


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def by_chance(bad_before: int, before: int, bad_after: int, after: int) -> float:
    """Fisher's exact test, one-sided: how likely so many bad turns after are, if nothing has changed."""
    bad, total, chance = bad_before + bad_after, before + after, 0.0
    for k in range(bad_after, min(bad, after) + 1):
        term = exp(_log_choose(bad, k) + _log_choose(total - bad, after - k) - _log_choose(total, after))
        chance += term
        if term <= chance * 1e-9:  # asked only above the mean, where the terms fall
            break
    return chance


def failures_rose(before: HealthDelta, after: HealthDelta, by_share: float) -> str | None:
    """A short history is filled up with good turns, or a new fleet could never halt."""
    turns = max(before.turns, FEWEST_BEFORE)
    bad_before, bad_after = min(before.failed, turns), min(after.failed, after.turns)
    if not after.turns or bad_after / after.turns <= bad_before / turns + by_share:
        return None
    if by_chance(bad_before, turns, bad_after, after.turns) > CHANCE:
        return None
    causes = ", ".join(cause for cause, _ in after.failures.most_common(3))
    return f"{bad_after} of {after.turns} turns failed ({causes}), against {bad_before / turns:.1%} before."


def latency_rose(before: HealthDelta, after: HealthDelta, by_share: float) -> str | None:
    old, new = before.latency, after.latency
    for name, share in (("p95", 0.95), ("median", 0.5)):
        was, now = quantile(old, share), quantile(new, share)
        if was is None or now is None or now <= was * (1 + by_share):
            continue
        slower = bisect_left(BUCKETS_MS, was) + 1
        counts = (sum(old.counts[slower:]), sum(old.counts), sum(new.counts[slower:]), sum(new.counts))
        if counts[2] * counts[1] > counts[0] * counts[3] and by_chance(*counts) <= CHANCE:
            return f"The {name} latency rose from {was:.0f} to {now:.0f} ms, over {counts[3]} turns."
    return None
