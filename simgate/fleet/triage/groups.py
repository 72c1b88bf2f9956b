"""Group the reports that tell of one problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simgate.fleet.triage.encoder import Embeddings, SentenceEncoder
from simgate.fleet.triage.phrases import MAX_TEXT_CHARACTERS
from simgate.fleet.triage.vocabulary import Vocabulary
from simgate.fleet.triage.wording import report_text, without_denials

_Incident = Mapping[str, Any]


@dataclass(frozen=True)
class IncidentGroup:
    """Incidents of one failure mode whose reports mean much the same."""

    incidents: list[_Incident]
    typical_text: str
    """The report that is nearest to the mean of them all."""


def group_incidents(
    incidents: Sequence[_Incident], encoder: SentenceEncoder, vocabulary: Vocabulary, similarity: float
) -> list[IncidentGroup]:
    """Return the groups, largest first. An incident with no text is in none.

    `similarity` is the least mean cosine similarity between a report and the earlier ones of its group.
    """
    reports_by_mode: dict[str, list[tuple[_Incident, str]]] = {}
    for incident in incidents:
        text = (incident["description"] or report_text(incident, vocabulary))[:MAX_TEXT_CHARACTERS]
        if text.strip():
            reports_by_mode.setdefault(incident["mode"], []).append((incident, text))

    groups = []
    for reports in reports_by_mode.values():
        embeddings = encoder.encode([without_denials(text, vocabulary) or text for _, text in reports])
        for members in _cluster(embeddings, similarity):
            typical = members[int((embeddings[members] @ embeddings[members].mean(axis=0)).argmax())]
            groups.append(IncidentGroup([reports[index][0] for index in members], reports[typical][1]))
    return sorted(groups, key=lambda group: -len(group.incidents))


def _cluster(embeddings: Embeddings, similarity: float) -> list[list[int]]:
    """Put each row in the cluster that it is most like, or in a new one. So a new report never moves an older one."""
    clusters: list[list[int]] = []
    means = np.zeros_like(embeddings)
    for index, embedding in enumerate(embeddings):
        similarities = means[: len(clusters)] @ embedding
        if clusters and similarities.max() >= similarity - 1e-6:  # Equal texts differ from 1 by rounding.
            chosen = int(similarities.argmax())
        else:
            chosen = len(clusters)
            clusters.append([])
        clusters[chosen].append(index)
        means[chosen] += (embedding - means[chosen]) / len(clusters[chosen])
    return clusters
