"""Exact bounds and tests on rates, at a count fixed beforehand. Each bound is one-sided, at the stated confidence."""

import math


def lower_bound(events: float, trials: float, confidence: float) -> float:
    """Return the Clopper-Pearson lower bound on the true rate of an event. The counts need not be whole."""
    from scipy import special  # It is slow to import, and most commands only read rates.

    if events > 0:
        return float(special.betaincinv(events, trials - events + 1, 1 - confidence))
    return 0.0


def upper_bound(events: float, trials: float, confidence: float) -> float:
    """Return the Clopper-Pearson upper bound on the true rate of an event."""
    return 1.0 - lower_bound(trials - events, trials, confidence)


def paired_loss_bounds(losses: int, gains: int, pairs: int, confidence: float) -> tuple[float, float]:
    """Return the lower and the upper bound on P(loss) - P(gain), where each pair is a loss, a gain or a tie.

    Each joins a Clopper-Pearson bound on each of the two rates by Bonferroni, so it is exact and conservative.
    """
    rate_confidence = (1 + confidence) / 2  # Each rate takes half of the risk.
    lower = lower_bound(losses, pairs, rate_confidence) - upper_bound(gains, pairs, rate_confidence)
    upper = upper_bound(losses, pairs, rate_confidence) - lower_bound(gains, pairs, rate_confidence)
    return lower, upper


def sign_test(losses: int, gains: int) -> float:
    """Return the one-sided p-value of McNemar's exact test.

    That is the chance of at least so many losses, if a gain were as likely as a loss.
    """
    from scipy import special

    if not losses:
        return 1.0
    return float(special.betainc(losses, gains + 1, 0.5))


def fisher_test(events: int, trials: int, other_events: int, other_trials: int) -> float:
    """Return the one-sided p-value of Fisher's exact test, that the first rate is no higher than the other."""
    all_events = events + other_events
    as_extreme = sum(
        math.comb(trials, count) * math.comb(other_trials, all_events - count)
        for count in range(events, min(trials, all_events) + 1)
    )
    return as_extreme / math.comb(trials + other_trials, all_events)
