"""Tell a team what its learner is given, and above all where that is less than its scenarios say."""

from simgate.faults.base import ONSET, SignalFault
from simgate.faults.catalogue import is_built_in
from simgate.rollout.randomisation import Randomisation
from simgate.tasks.spec import TaskSpec


def describe_training(randomisation: Randomisation, spec: TaskSpec) -> list[str]:
    """Return the sentences to show as training starts. `spec` is that of the learner's environment."""
    scenario_ids = dict.fromkeys(scenario_id for scenario_id, _ in randomisation.draws)
    notes = [f"Each episode draws one of these scenarios: {', '.join(scenario_ids)}."]
    notes += _describe_late_events(randomisation, spec)
    for name, target in spec.structure:
        if name == "friction":
            notes.append(f"In every episode, the friction of {target} decides its contacts, since a scenario sets it.")
    for name in dict.fromkeys(use.name for use in randomisation.faults()):
        fault = spec.faults[name]
        if issubclass(fault, SignalFault) and not is_built_in(fault):
            notes.append(f"The plug-in {name} runs on NumPy, so its signal is copied to the host at each step.")
    if randomisation.cell.force_limit_n and spec.actions.can_stop:
        notes.append("The safety layer does not stop the robot at cell.force_limit_n, since no force is measured.")
    return notes


def _describe_late_events(randomisation: Randomisation, spec: TaskSpec) -> list[str]:
    """Return a sentence for each time limit and each onset that lies beyond the end of the task's own episodes."""
    limit_s = spec.time_limit_s
    notes = []
    for scenario_id, draw in randomisation.draws:
        if draw.time_limit_s and round(draw.time_limit_s / spec.period_s) > spec.ticks:
            notes.append(f"The scenario {scenario_id} is cut short, since the task's episodes last {limit_s:g} s.")
        for fault in draw.faults:
            if round(fault.values.get(ONSET, 0.0) / spec.period_s) >= spec.ticks:
                notes.append(
                    f"In the scenario {scenario_id}, {fault.name} does not act where its onset comes after "
                    f"the {limit_s:g} s that the task's episodes last."
                )
    return list(dict.fromkeys(notes))
