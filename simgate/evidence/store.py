"""All that the decisions used, in DVC's cache and its remote.

One DVC file, evidence.dvc, tracks the folder evidence/, which has each file under its SHA-256. So `dvc gc` keeps them,
and `dvc push` and `dvc pull` move them. A DVC file for each decision would slow every DVC command.
"""

import hashlib
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from simgate.errors import InputError, SimgateError, describe
from simgate.evidence.ledger import Ledger
from simgate.evidence.statements import DecisionEvent, StoredFile
from simgate.system.hashing import hash_file
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

FOLDER, PIN = "evidence", "evidence.dvc"


class LostEvidence(SimgateError):
    """Evidence that is gone, or is not as it was."""

    exit_status = 10


class EvidenceStore:
    def __init__(self, workspace: WorkspaceFolder, ledger: Ledger, repo: Any) -> None:
        self._root, self._repo, self._cache = workspace.root, repo, repo.cache.local
        self.kept = {kept.sha256: kept for one in reversed(ledger.of_kind(DecisionEvent)) for kept in one.event.kept}

    @cached_property
    def remote(self) -> Any:
        """DVC's default one, or None."""
        with _remote_errors():
            return self._repo.cloud.get_remote_odb() if self._repo.config["core"].get("remote") else None

    def reach(self) -> bool:
        """Whether there is a remote. It raises where that does not answer."""
        with _remote_errors():
            if self.remote:
                self.remote.exists("0" * 32)
        return bool(self.remote)

    def copies(self, kept: StoredFile) -> list[Path]:
        """Those on this machine, as they are found."""
        paths = [path for path in (self._cached(kept.md5), self._root / FOLDER / kept.sha256) if path.is_file()]
        return paths[:1] if len(paths) > 1 and paths[0].samefile(paths[1]) else paths

    def keep(self, path: Path, sha256: str, kind: str, label: str) -> StoredFile | None:
        """Returns it where it is new. Raises Lost unless the file has that hash."""
        known = self.kept.get(sha256)
        if known and self._cached(known.md5).is_file():
            return None
        try:
            with path.open("rb") as file:
                md5, size = self._store(file, sha256)
        except (FileNotFoundError, LostEvidence) as error:
            raise LostEvidence(
                f"{label} changed while the run was under way. Run again, which repeats no episode."
            ) from error
        self.kept[sha256] = known or StoredFile(kind=kind, path=label, sha256=sha256, md5=md5, size=size)
        return None if known else self.kept[sha256]

    def file(self, sha256: str) -> Path:
        """A copy whose hash has been checked. It is fetched where this machine has none."""
        if not (kept := self.kept.get(sha256)):
            raise LostEvidence(f"No record of the ledger says where the file with the hash {sha256} is kept.")
        copies = self.copies(kept)
        if good := next((path for path in copies if hash_file(path) == sha256), None):
            return good
        with suppress(LostEvidence), self.from_remote(kept) as file:
            if file:
                return self._cached(self._store(file, sha256)[0])
        hint = "" if self.remote else " DVC has no default remote here."
        raise LostEvidence(
            f"The kept copy of the {kept.kind} {kept.path} is {'altered' if copies else 'lost or altered'}.{hint}"
        )

    def restore(self, files: Iterable[tuple[Path, str]]) -> None:
        """Each is a path, and the hash of what goes there."""
        for path, sha256 in files:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.file(sha256), path)

    @contextmanager
    def from_remote(self, kept: StoredFile) -> Iterator[IO[bytes] | None]:
        with _remote_errors():
            try:
                file = self.remote.fs.open(self.remote.oid_to_path(kept.md5), "rb") if self.remote else None
            except FileNotFoundError:
                file = None
            try:
                yield file
            finally:
                if file:
                    file.close()

    def is_pinned(self) -> bool:
        pin = self._root / PIN
        return not self.kept or (pin.is_file() and self._listing()[0].encode() in pin.read_bytes())

    def pin(self) -> None:
        """It follows from the ledger alone, so a merge may take either side of it."""
        if not self.kept:
            return
        oid, listing = self._listing()
        if not self._cached(oid).is_file():
            write_atomic(self._cached(oid), listing)
            self._cache.protect(str(self._cached(oid)))
        (folder := self._root / FOLDER).mkdir(exist_ok=True)
        for sha256 in self.kept.keys() - {path.name for path in folder.iterdir()}:
            with suppress(OSError):  # It is not on this machine, or the cache is on another disk.
                os.link(self._cached(self.kept[sha256].md5), folder / sha256)
        if not self.is_pinned():
            size = sum(one.size for one in self.kept.values())
            out = {"md5": oid, "size": size, "nfiles": len(self.kept), "hash": "md5", "path": FOLDER}
            write_atomic(self._root / PIN, documents.dump({"outs": [out]}, inline=False).encode())

    def push(self) -> tuple[int, list[StoredFile]]:
        """Give the remote what it lacks. Returns how many files that was, and those of which no good copy is left."""
        from dvc_objects.fs import localfs

        if not self.remote:
            return 0, [one for one in self.kept.values() if not self.copies(one)]
        with _remote_errors():
            listing = [self._listing()[0]] if self.kept else []
            there = set(self.remote.oids_exist([*(one.md5 for one in self.kept.values()), *listing]))
            found = {
                one: next((str(path) for path in self.copies(one) if hash_file(path) == one.sha256), None)
                for one in self.kept.values()
                if one.md5 not in there
            }
            sent, lost = {one.md5: path for one, path in found.items() if path}, [k for k, p in found.items() if not p]
            # DVC takes a folder's listing to mean that all its files are there, so that goes last.
            last = {oid: str(self._cached(oid)) for oid in listing if oid not in there and not lost}
            for paths in filter(None, (sent, last)):
                self.remote.add(list(paths.values()), localfs, list(paths), check_exists=False)
        return len(sent), lost

    def _cached(self, oid: str) -> Path:
        return Path(self._cache.oid_to_path(oid))

    def _listing(self) -> tuple[str, bytes]:
        from dvc_data.hashfile.tree import Tree

        listing = Tree.from_list(
            [{"md5": one.md5, "relpath": one.sha256} for one in self.kept.values()], "md5"
        ).as_bytes()
        return f"{hashlib.md5(listing, usedforsecurity=False).hexdigest()}.dir", listing

    def _store(self, file: IO[bytes], sha256: str) -> tuple[str, int]:
        """What is hashed is what is stored, though the file changes meanwhile."""
        self._cache.makedirs(self._cache.path)
        ours, theirs = hashlib.sha256(), hashlib.md5(usedforsecurity=False)
        with tempfile.TemporaryDirectory(dir=self._cache.path, prefix=".partial-") as folder:
            with (partial := Path(folder) / "file").open("wb") as copy:
                while piece := file.read(1 << 22):
                    for take in (ours.update, theirs.update, copy.write):
                        take(piece)
                copy.flush()
                os.fsync(copy.fileno())
            if ours.hexdigest() != sha256:
                raise LostEvidence(f"A file does not have the hash {sha256}.")
            self._cache.makedirs(str((target := self._cached(theirs.hexdigest())).parent))
            partial.replace(target)
        self._cache.protect(str(target))
        return theirs.hexdigest(), target.stat().st_size


@contextmanager
def open_vault(workspace: WorkspaceFolder, ledger: Ledger) -> Iterator[EvidenceStore]:
    with open_repo(workspace) as repo:
        yield EvidenceStore(workspace, ledger, repo)


@contextmanager
def open_repo(workspace: WorkspaceFolder) -> Iterator[Any]:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    for name in ("dvc", "dvc_data", "dvc_objects"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        repo = Repo(str(workspace.root))
    except DvcException as error:
        raise InputError(f"DVC cannot open {workspace.root}: {describe(error)}") from error
    with repo:
        yield repo


@contextmanager
def _remote_errors() -> Iterator[None]:
    try:
        yield
    except SimgateError:
        raise
    except Exception as error:  # Each kind of remote has errors of its own.
        raise SimgateError(f"DVC's remote failed: {re.sub(r'://[^/@ ]*@', '://', describe(error))}") from error
