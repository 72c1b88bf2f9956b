"""Run a server as a policy: decide when to ask for a chunk of actions, and which of them to run.

All times here are simulated, so the server's real speed changes no episode.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.policies.base import PolicyError, PolicySpec, SomeFailed
from simgate.policies.servers.history import ObservationHistory
from simgate.policies.servers.links import Connect, Replicas, ServerSpec
from simgate.policies.servers.selections import selections_in


@dataclass
class _Schedule:
    """One episode's actions that are still to run, when it next needs a chunk, and what it has seen."""

    last_action: Floats
    tick: int = 0
    next_request_tick: int = 0
    actions_by_tick: dict[int, Floats] = field(default_factory=dict)
    history: ObservationHistory = field(default_factory=ObservationHistory)

    @property
    def is_due(self) -> bool:
        return self.tick >= self.next_request_tick


class ChunkedPolicy:
    """A policy that gets several actions at a time from a server, and runs one at each tick."""

    stateful = True
    takes_camera_frames = True

    def __init__(self, spec: PolicySpec, connect: Connect) -> None:
        server = ServerSpec(**spec.server)
        self._spec = spec
        self._server = server
        self._replicas = Replicas(server, connect)
        self._observation_names = {selection.name for selection in selections_in(server.request)}
        self._threads = ThreadPoolExecutor(server.in_flight * len(server.addresses))
        self._schedules_by_slot: dict[int, _Schedule] = {}

    def reset(self, slot: int, seed: int) -> None:
        """Start the slot at rest, with no actions scheduled. Neither protocol can send a seed or a reset."""
        self._schedules_by_slot[slot] = _Schedule(last_action=np.array(self._server.rest, dtype=np.float64))

    def act(self, slots: Ints, observations: Observations) -> Floats:
        """Fetch a chunk for each slot that is due one, and return every slot's action for this tick."""
        schedules = [self._schedules_by_slot[slot] for slot in slots.tolist()]
        self._remember(schedules, observations)
        errors = self._fetch_due_chunks(schedules)
        actions = np.stack([self._advance(schedule) for schedule in schedules])
        if errors:
            raise SomeFailed(actions, errors)
        return actions

    def _remember(self, schedules: list[_Schedule], observations: Observations) -> None:
        """Add to each episode's history what a request needs now, or may need later.

        The server says how far back it looks when it is first asked, which is at an episode's first tick.
        """
        history_ticks = self._replicas.history_ticks or {}
        for row, schedule in enumerate(schedules):
            for name in self._observation_names if schedule.is_due else history_ticks:
                schedule.history.add(name, observations[name][row], history_ticks.get(name, 0))

    def _fetch_due_chunks(self, schedules: list[_Schedule]) -> dict[int, Exception]:
        """Send the requests in parallel, and return the errors by row. An error counts for all rows of its request."""
        due_rows = np.flatnonzero([schedule.is_due for schedule in schedules])
        batch_size = self._server.batch
        requests = []
        for start in range(0, len(due_rows), batch_size):
            rows = due_rows[start : start + batch_size]
            episodes = [schedules[row].history.look_back for row in rows]
            requests.append((rows.tolist(), self._threads.submit(self._replicas.ask, episodes)))

        errors: dict[int, Exception] = {}
        for requested_rows, future in requests:
            try:
                for row, chunk in zip(requested_rows, future.result(), strict=True):
                    self._schedule_chunk(schedules[row], self._spec.as_actions(chunk, len(chunk)))
            except Exception as error:
                for row in requested_rows:
                    errors[row] = error
        return errors

    def _schedule_chunk(self, schedule: _Schedule, chunk: Floats) -> None:
        """Schedule a chunk's actions from the end of the inference delay, and set the time of the next request."""
        server = self._server
        stale_count = server.stale_count
        run_count = server.run or len(chunk) - stale_count
        needed_count = stale_count + max(run_count, 1)
        if len(chunk) < needed_count:
            raise PolicyError(f"the server's chunk has {len(chunk)} actions, and the manifest needs {needed_count}")

        arrival_tick = schedule.tick + server.delay_ticks
        actions = chunk[stale_count : stale_count + run_count]
        schedule.actions_by_tick.update(enumerate(actions, start=arrival_tick))
        if server.keeps_moving:
            schedule.next_request_tick = schedule.tick + max(run_count, stale_count)
        else:
            schedule.next_request_tick = arrival_tick + run_count

    def _advance(self, schedule: _Schedule) -> Floats:
        """Return this tick's action, and move on by a tick. With none scheduled, the robot waits."""
        waiting_action = np.array(self._server.rest, dtype=np.float64)
        repeated_indices = list(self._server.kept)
        waiting_action[repeated_indices] = schedule.last_action[repeated_indices]
        schedule.last_action = schedule.actions_by_tick.pop(schedule.tick, waiting_action)
        schedule.tick += 1
        return schedule.last_action
