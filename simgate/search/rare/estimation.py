"""Run the episodes of an estimate, and put what they show in a record."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from simgate.arrays import Bools
from simgate.gate.rates import Rate
from simgate.gate.risks import HOLD_CONFIDENCE, RareRate, RiskDiagnostics, RiskEstimate
from simgate.search.rare.episodes import JudgedEpisode, RiskRunner
from simgate.search.rare.sampling import ADVISED_BUDGET, CONFIDENCE, Sampled, sample_failures
from simgate.stats import importance
from simgate.system.text import count
from simgate.workers.pool import shared_workers

METHOD_VERSION = 2
"""Raise this when the sampling changes, so that a question which has been answered is run again."""

_NOTABLE_SUDDEN_SHARE = 0.1
_FEW_EFFECTIVE_FAILURES = 10


def estimate_risk(runner: RiskRunner) -> RiskEstimate:
    """Spend the episodes of the runner's question."""
    question = runner.question
    rng = np.random.default_rng(runner.derived_seed("points"))
    with shared_workers():
        sampled = sample_failures(runner.run, runner.space.dimensions, question.episodes, rng)

    likeliest = runner.likeliest_failure
    diagnostics = _diagnostics(sampled)
    return RiskEstimate(
        question=question,
        checkpoint=runner.checkpoint.name,
        scenario=runner.space.scenario.id,
        date=datetime.now(UTC).date(),
        method="plain" if sampled.fallback else "importance",
        probability=sampled.probability,
        lower=sampled.lower,
        upper=sampled.upper,
        confidence=CONFIDENCE,
        reason=_why_unmeasured(sampled, question.event),
        fallback=sampled.fallback,
        plain=_plain_rate(sampled),
        violations=_rare_rate(sampled, np.array([episode.violation for episode in runner.judged])),
        unsuccessful=_rare_rate(sampled, np.array([episode.unsuccessful for episode in runner.judged])),
        diagnostics=diagnostics,
        warnings=tuple(_warnings(sampled, diagnostics, runner.judged)),
        likeliest_failure=runner.space.describe(likeliest.draw) or None if likeliest else None,
    )


def _why_unmeasured(sampled: Sampled, event: str) -> str | None:
    if sampled.probability is not None:
        return None
    counted = count(len(sampled.counted.indices), "plain episode" if sampled.fallback else "weighted episode")
    return f"There was no {event} in {counted}, which bounds the probability and does not measure it."


def _plain_rate(sampled: Sampled) -> Rate:
    """Bound the rate by the plain episodes. How many there are depends on how they went, which betting bounds allow."""
    indices = sampled.plain.indices
    failures = int(sampled.results.failed[indices].sum())
    errors = int(sampled.results.errors[indices].sum())
    return Rate.of(failures, len(indices) - errors, CONFIDENCE, errors, anytime=True)


def _rare_rate(sampled: Sampled, events: Bools) -> RareRate:
    """Estimate a rate that has a threshold. Poor weights mostly understate it, so rejected ones still bound it."""
    samples = [sampled.plain, sampled.weighted] if sampled.weighted else [sampled.plain]
    at_least = max(sample.lower_bound(events, HOLD_CONFIDENCE) for sample in samples)
    return RareRate(probability=sampled.counted.rate(events), at_least=at_least)


def _diagnostics(sampled: Sampled) -> RiskDiagnostics:
    failed = sampled.results.failed
    weighted = sampled.weighted
    weights = np.zeros(0)
    if weighted and weighted.weights is not None:
        weights = weighted.weights[failed[weighted.indices]]
    return RiskDiagnostics(
        failures_seen=int(failed.sum()),
        errors=int(sampled.results.errors.sum()),
        weighted_episodes=len(weighted.indices) if weighted else None,
        weighted_failures=len(weights) if weighted else None,
        weighted_estimate=weighted.rate(failed) if weighted else None,
        effective_failures=importance.effective_count(weights) if weighted else None,
        largest_weight_share=float(weights.max() / weights.sum()) if len(weights) else None,
        seed_share=sampled.seed_share,
    )


def _warnings(sampled: Sampled, diagnostics: RiskDiagnostics, judged: Sequence[JudgedEpisode]) -> Iterator[str]:
    errors = [episode.error for episode in judged if episode.error is not None]
    if errors:
        yield (
            f"{count(len(errors), 'episode')} ended in an error, which counts as a failure for the upper bounds "
            f"alone. The first: {errors[0]}"
        )
    if sampled.seed_decides:
        yield (
            "The seed does more than the drawn values to bring an episode near to failing, so only the plain episodes "
            "give an upper end. Make what the seed draws a parameter, or give the faults' optional values a range."
        )
    if sampled.fallback:
        return
    if sampled.seed_share is None:
        yield "The guide never varied, so only failures led the sampling. Name a --metric that worsens before one."
    elif sampled.sudden_share > _NOTABLE_SUDDEN_SHARE:
        yield (
            f"{sampled.sudden_share:.0%} of the estimate is from failures that the guide gave no warning of. Such ways "
            "to fail are found by luck, so there may be others. Name a --metric that worsens before these."
        )
    if (diagnostics.effective_failures or 0.0) < _FEW_EFFECTIVE_FAILURES:
        yield "The estimate rests on a few heavy episodes. Such an estimate is more often too low than too high."
    if len(judged) < ADVISED_BUDGET:
        yield f"With fewer than {ADVISED_BUDGET:,} episodes, a way to fail is more easily missed."
