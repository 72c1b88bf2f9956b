"""What both schedules of episodes share: an episode, its result, and what is recorded on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from simgate.arrays import INSTRUCTION, Observations
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.faults.variants import IDLE
from simgate.policies.base import Policy, gains_from_batches, takes_camera_frames
from simgate.rollout.loop.acting import PolicyCaller, PolicyFailure
from simgate.rollout.loop.capture import CaptureOptions, FrameRecorder
from simgate.rollout.loop.monitored_env import Endings, MonitoredEnv
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.loop.safety import CellRules
from simgate.rollout.loop.traces import TraceLevel, TraceRecorder, TraceRetention
from simgate.system.devices import Slots, to_host
from simgate.tasks.batched_env import BatchedEnv, CostlySlots
from simgate.tasks.preparation import as_frames
from simgate.tasks.wave_env import WaveEnv

NO_POLICY = -1
"""The policy index of an idle episode, in which the robot is only ever commanded to rest."""


@dataclass(frozen=True)
class QueuedEpisode:
    """An episode as the loop takes it, with an index in place of its checkpoint."""

    id: int
    """The caller's number for the episode, which comes back with its result."""
    policy: int
    """An index into the list of policies."""
    draw: Draw
    takes_instruction: bool = False
    """Whether its policy takes the instruction. Only then does the outcome record it, apart from in a capture."""

    @property
    def acting_policy(self) -> int:
        """The index of the policy that acts in it, or NO_POLICY."""
        return NO_POLICY if self.draw.variant == IDLE else self.policy


EpisodeResult = tuple[int, Outcome | EpisodeError]
"""An episode's id, and how it ended."""

RecordingOptions = TraceLevel | TraceRetention | CaptureOptions
"""What to record at each tick. The empty string records nothing."""


def captures_images(recording: RecordingOptions) -> bool:
    """Return whether the recording needs the scene to be rendered, even for a policy that uses no images."""
    return isinstance(recording, CaptureOptions) and bool(recording.images)


class RunningEpisodes:
    """The episodes in the slots of one environment, with their policies, monitors and recorder."""

    def __init__(
        self,
        env: BatchedEnv | WaveEnv,
        policies: Sequence[Policy],
        cell: CellRules,
        recording: RecordingOptions,
        expert: Policy | None,
        gives_instruction: bool = False,
    ) -> None:
        self.policies = policies
        self.expert = expert
        self.caller = PolicyCaller(env.spec.actions)
        self.by_slot: dict[int, QueuedEpisode] = {}
        self._spec = env.spec
        wants_batches = any(gains_from_batches(policy) for policy in (*policies, expert) if policy)
        self.costly_slots = env if isinstance(env, CostlySlots) and not wants_batches else None
        """The environment, if it is to decide how many of its slots are filled."""
        self._gives_instruction = gives_instruction and env.spec.has_instruction

        self.recorder: TraceRecorder | FrameRecorder | None
        if isinstance(recording, CaptureOptions):
            self.monitored = MonitoredEnv(env, cell, labelled_objects=recording.labelled_objects)
            self.recorder = FrameRecorder(self.monitored, recording)
            self.policy_gets_truth = recording.privileged
        else:
            needs_frames = recording == "all" or bool(expert) or any(map(takes_camera_frames, policies))
            self.monitored = MonitoredEnv(env, cell, images_only_for_learners=not needs_frames)
            may_defer = self.costly_slots is not None  # A policy that is called for each episode gets copies.
            self.recorder = TraceRecorder(self.monitored, recording, may_defer) if recording else None
            self.policy_gets_truth = False

    @property
    def needs_truth(self) -> bool:
        """Whether an expert or a privileged policy takes the ground truth."""
        return bool(self.expert) or self.policy_gets_truth

    def check_structure(self, episodes: Sequence[QueuedEpisode]) -> None:
        """Raise unless the scene was built with all that these episodes need, and nothing else."""
        spec = self._spec
        for episode in episodes:
            if structure_of(episode.draw, spec.renders, spec.builds) != spec.structure:
                raise ValueError("an episode needs a scene of another structure")

    def sense(self, slots: Slots, observations: Observations, truth: Observations) -> tuple[Observations, Observations]:
        """Pass a tick's observations through the faults. Return what the policies get, and what the expert gets."""
        sensed = self.monitored.sense(slots, observations)
        if self.recorder:
            self.recorder.record_observations(slots, as_frames(sensed))
        privileged = sensed | self.monitored.with_last_action(slots, truth) if truth else sensed
        if self._gives_instruction:
            instructions = self.monitored.instructions
            sensed = sensed | {INSTRUCTION: instructions.told[slots]}
            privileged = privileged | {INSTRUCTION: instructions.asked[slots]}
        return (privileged if self.policy_gets_truth else sensed), privileged

    def results(self, endings: Endings, failures: Mapping[int, PolicyFailure]) -> list[EpisodeResult]:
        """Return the results of episodes that have ended. `failures` has those that their policy ended, by slot."""
        slots = to_host(endings.slots).tolist()
        errors = {}
        outcomes = {}
        for slot, outcome, message in zip(slots, self.monitored.outcomes(endings), endings.errors(), strict=True):
            if not self.by_slot[slot].takes_instruction and not isinstance(self.recorder, FrameRecorder):
                outcome = replace(outcome, instructions=())
            if slot in failures:
                errors[slot] = _failed_episode(failures[slot], outcome)
            elif message:
                errors[slot] = EpisodeError(message)
            else:
                outcomes[slot] = outcome
        if self.recorder:
            seeds = {slot: self.by_slot[slot].draw.seed for slot in outcomes}
            outcomes = self.recorder.attach_traces(outcomes, seeds)
        return [(self.by_slot[slot].id, errors.get(slot) or outcomes[slot]) for slot in slots]


def _failed_episode(failure: PolicyFailure, outcome: Outcome) -> EpisodeError:
    """Return the result of an episode that its policy ended. A crash keeps what had been measured until then."""
    if not failure.is_crash:
        return EpisodeError(failure.message)
    return EpisodeError(failure.message, crash_outcome=replace(outcome, success=False).stored())
