"""Exact bounds on rates, at a count fixed beforehand. Each bound is one-sided, at the stated confidence."""


def lower_bound(events: float, trials: float, confidence: float) -> float:
    """Clopper-Pearson."""
    from scipy import special  # It is slow to import, and most commands only read rates.

    return float(special.betaincinv(events, trials - events + 1, 1 - confidence)) if events > 0 else 0.0


def upper_bound(events: float, trials: float, confidence: float) -> float:
    return 1.0 - lower_bound(trials - events, trials, confidence)


def paired_loss_bounds(losses: int, gains: int, pairs: int, confidence: float) -> tuple[float, float]:
    """Lower and upper bounds on P(loss) - P(gain), in pairs that are a loss, a gain or a tie.

    Each joins a Clopper-Pearson bound on each of the two rates by Bonferroni, so it is exact and conservative.
    """
    each = (1 + confidence) / 2
    return (
        lower_bound(losses, pairs, each) - upper_bound(gains, pairs, each),
        upper_bound(losses, pairs, each) - lower_bound(gains, pairs, each),
    )


def sign_test(losses: int, gains: int) -> float:
    """The one-sided p-value of McNemar's exact test: the chance of so many losses if a gain were as likely."""
    from scipy import special

    return float(special.betainc(losses, gains + 1, 0.5)) if losses else 1.0
