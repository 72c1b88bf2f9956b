"""Say what a decision should warn of in a registered task's gated configuration."""

from collections.abc import Iterator, Mapping
from typing import Any

from simgate.system.text import short_list

from .adaptation import banked_events
from .curriculum import curriculum_terms
from .tree import terms_of


def notes_on(config: Any, trained: Any, binding: Mapping[str, Any]) -> Iterator[str]:
    """Yield what is missing from the gated task, and what in it does not follow the episode's seed alone."""
    switched_off = list(_switched_off(config, trained, binding))
    if switched_off:
        yield "simgate switched off " + ", ".join(switched_off)
    if binding.get("keep_curriculum"):
        kept = short_list(list(binding["keep_curriculum"]))
        yield f"the binding keeps {kept}, so the task may start easy, and an episode may depend on earlier ones"
    for name in banked_events(config):
        yield f"its event {name} draws from a bank of starts, which changes with the number of environments"
    for name, event in terms_of(config.events).items():
        if _removes_gravity(event):
            yield f"its event {name} sets gravity to zero"


def _switched_off(config: Any, trained: Any, binding: Mapping[str, Any]) -> Iterator[str]:
    for signal in ("observation", "action"):
        if getattr(trained, f"{signal}_noise_model", None):
            yield f"its {signal} noise model"
    groups = terms_of(getattr(trained, "observations", None))
    noisy_groups = [f"'{name}'" for name, group in groups.items() if _is_noisy(group)]
    if noisy_groups:
        yield "the noise on its observations " + " and ".join(noisy_groups)
    for name, event in terms_of(trained.events).items():
        if name not in terms_of(config.events) and (event.mode == "interval" or name in binding["drop_events"]):
            yield f"its event {name}"
    for name in curriculum_terms(trained):
        is_unset = any(path in binding["set"] for path in ("curriculum", f"curriculum.{name}"))
        if is_unset or name in binding.get("drop_curriculum", ()):
            yield f"its curriculum's term {name}"


def _is_noisy(group: Any) -> bool:
    return bool(group.enable_corruption) and any(getattr(term, "noise", None) for term in terms_of(group).values())


def _removes_gravity(event: Any) -> bool:
    ends = event.params.get("gravity_distribution_params")
    return ends is not None and event.params.get("operation") == "abs" and not any(map(any, ends))
