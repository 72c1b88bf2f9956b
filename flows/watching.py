"""Emit the inbox's event when it has news, and no run is on its way to take that in."""

import threading
import time
from datetime import UTC, datetime, timedelta
from uuid import UUID

from prefect import get_client
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events import emit_event

from simgate.errors import describe
from simgate.evidence.notices import tell
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.sources.files import open_source
from simgate.fleet.sources.watcher import InboxWatcher, listing
from simgate.system.terminal import note
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder

EVENT = "simgate.inbox.changed"
_UNANSWERED, _AFTER_FAILURE = timedelta(minutes=1), timedelta(hours=1)
"""When an event is sent again: if it started no run, and if that failed."""
_TROUBLE_S = 300.0


class InboxAnnouncer(threading.Thread):
    def __init__(self, workspace: WorkspaceFolder, deployment: UUID, resource: str) -> None:
        super().__init__(daemon=True)
        self._workspace, self._deployment, self._resource = workspace, deployment, resource
        self._source, self._watcher, self.over = (
            open_source(workspace.inbox, workspace.root),
            InboxWatcher(),
            threading.Event(),
        )
        self._sent_at: datetime | None = None
        self._failed_at: datetime | None = None
        self._known: set[UUID] = set()

    def run(self) -> None:
        troubled_at, told = None, False
        while not self.over.wait(self._workspace.settings.serve.watch_every_s):
            try:
                self._look()
            except Exception as error:  # A store or a server that is away must not end the watch.
                said = f"The inbox cannot be watched, and is tried again. {describe(error)}"
                if troubled_at is None:
                    troubled_at = time.monotonic()
                    note(said)
                elif not told and (told := time.monotonic() - troubled_at > _TROUBLE_S):
                    tell(self._workspace, "failure", said)
            else:
                troubled_at, told = None, False

    def _look(self) -> None:
        if self._sent_at:
            self._follow(self._sent_at)
        if self._failed_at and datetime.now(UTC) - self._failed_at > _AFTER_FAILURE:
            self._failed_at = None
            self._watcher.forget()
        files = listing(self._source, self._workspace.remembered(FleetPlugins).readers)
        news = self._watcher.look(files, time.monotonic())
        if news and not self._sent_at:
            self._known = {run.id for run in self._runs()}
            emit_event(EVENT, {"prefect.resource.id": self._resource}, payload={"files": news})
            self._sent_at = datetime.now(UTC)
            self._watcher.announced()
            note(f"The inbox has {count(news, 'file')} to look at.")

    def _follow(self, sent_at: datetime) -> None:
        """The run that the last event started."""
        states = [run.state for run in self._runs() if run.id not in self._known and run.state]
        if not states and datetime.now(UTC) - sent_at > _UNANSWERED:
            self._sent_at = None
            self._watcher.forget()
        elif states and all(state.is_final() for state in states):
            self._sent_at, self._failed_at = None, None if states[0].is_completed() else datetime.now(UTC)

    def _runs(self) -> list[FlowRun]:
        """The newest first."""
        ours = filters.DeploymentFilter(id=filters.DeploymentFilterId(any_=[self._deployment]))
        with get_client(sync_client=True) as client:
            return client.read_flow_runs(deployment_filter=ours, sort=FlowRunSort.EXPECTED_START_TIME_DESC, limit=20)
