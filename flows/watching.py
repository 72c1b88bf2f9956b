"""Emit the inbox's event when it has news, and no run is on its way to ingest that."""

import threading
import time
from datetime import UTC, datetime, timedelta
from uuid import UUID

from prefect import get_client
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events import emit_event

from simgate.errors import describe_error
from simgate.evidence.notices import post_notice
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.sources.files import open_source
from simgate.fleet.sources.watcher import InboxWatcher, list_watched_files
from simgate.system.terminal import note
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder

EVENT = "simgate.inbox.changed"
_RESEND_IF_UNANSWERED = timedelta(minutes=1)
"""An event that has started no run is sent again after this long."""
_RESEND_AFTER_FAILURE = timedelta(hours=1)
_NOTIFY_AFTER_S = 300.0
"""The webhook is told once the inbox has been out of reach for this long."""


class InboxAnnouncer(threading.Thread):
    """A thread that lists the inbox, and emits the event that starts the inbox flow."""

    def __init__(self, workspace: WorkspaceFolder, deployment: UUID, resource: str) -> None:
        super().__init__(daemon=True)
        self._workspace = workspace
        self._deployment = deployment
        self._resource = resource
        self._source = open_source(workspace.inbox, workspace.root)
        self._watcher = InboxWatcher()
        self._should_stop = threading.Event()
        self._sent_at: datetime | None = None
        self._failed_at: datetime | None = None
        self._earlier_runs: set[UUID] = set()

    def run(self) -> None:
        failing_since = None
        has_notified = False
        while not self._should_stop.wait(self._workspace.settings.serve.watch_every_s):
            try:
                self._check_inbox()
            except Exception as error:  # A store or a server that is away must not end the watch.
                message = f"The inbox cannot be watched, and is tried again. {describe_error(error)}"
                if failing_since is None:
                    failing_since = time.monotonic()
                    note(message)
                elif not has_notified and time.monotonic() - failing_since > _NOTIFY_AFTER_S:
                    has_notified = True
                    post_notice(self._workspace, "failure", message)
            else:
                failing_since = None
                has_notified = False

    def stop(self) -> None:
        self._should_stop.set()

    def _check_inbox(self) -> None:
        if self._sent_at:
            self._follow(self._sent_at)
        if self._failed_at and datetime.now(UTC) - self._failed_at > _RESEND_AFTER_FAILURE:
            self._failed_at = None
            self._watcher.forget()
        files = list_watched_files(self._source, self._workspace.remembered(FleetPlugins).readers)
        news = self._watcher.count_new_files(files, time.monotonic())
        if news and not self._sent_at:
            self._earlier_runs = {run.id for run in self._runs()}
            emit_event(EVENT, {"prefect.resource.id": self._resource}, payload={"files": news})
            self._sent_at = datetime.now(UTC)
            self._watcher.mark_announced()
            note(f"The inbox has {count(news, 'file')} to look at.")

    def _follow(self, sent_at: datetime) -> None:
        """Check on the run that the last event started, and note if it never began or has ended."""
        states = [run.state for run in self._runs() if run.id not in self._earlier_runs and run.state]
        if not states and datetime.now(UTC) - sent_at > _RESEND_IF_UNANSWERED:
            self._sent_at = None
            self._watcher.forget()
        elif states and all(state.is_final() for state in states):
            self._sent_at = None
            self._failed_at = None if states[0].is_completed() else datetime.now(UTC)

    def _runs(self) -> list[FlowRun]:
        """Return the deployment's latest runs, the newest first."""
        deployment = filters.DeploymentFilter(id=filters.DeploymentFilterId(any_=[self._deployment]))
        with get_client(sync_client=True) as client:
            return client.read_flow_runs(
                deployment_filter=deployment, sort=FlowRunSort.EXPECTED_START_TIME_DESC, limit=20
            )
