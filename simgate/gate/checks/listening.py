"""Report what the listening probes show. A good policy fails a probe, so no probe can block or pass a checkpoint."""

from collections.abc import Iterator, Sequence

import polars as pl

from simgate.gate.checks.check import Check
from simgate.gate.listening import read_listening
from simgate.policies.checkpoints import Checkpoint
from simgate.scenarios.draws import GATE
from simgate.scenarios.suite import SuiteEntry
from simgate.system.text import count


def check_listening(
    entries: Sequence[SuiteEntry], candidate: Checkpoint, episodes: pl.DataFrame, confidence: float
) -> Iterator[Check]:
    """Warn where the candidate is not shown to listen, and where a wrong instruction led to a violation."""
    probe_ids = [entry.scenario.id for entry in entries if entry.scenario.probes_listening]
    if not probe_ids:
        return
    episodes = episodes.filter(use=GATE, checkpoint_sha256=candidate.sha256)
    for listening in read_listening((entry.scenario for entry in entries), episodes, confidence):
        lower, upper = listening.loss_bounds
        yield Check(
            name=f"listening/{listening.probe.id}",
            status="info" if listening.reading == "listens" else "warn",
            reason=str(listening),
            rate=listening.probed,
            numbers={"loss_lower": lower, "loss_upper": upper},
        )
    for probe_id in probe_ids:
        violations = int(episodes.filter(scenario=probe_id)["violation"].sum())
        if violations:
            reason = f"In {probe_id}, without its true instruction, {count(violations, 'episode')} had a violation."
            yield Check(name=f"misinstructed/{probe_id}", status="warn", reason=reason)
