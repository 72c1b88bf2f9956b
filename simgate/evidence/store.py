"""The evidence store: every file that a decision used, in DVC's cache and its remote.

One DVC file, evidence.dvc, tracks the folder evidence/, which has each file under its SHA-256. So `dvc gc` keeps them,
and `dvc push` and `dvc pull` move them. A DVC file for each decision would slow every DVC command.

DVC addresses a file by its MD5. The ledger records both hashes, and only the SHA-256 is trusted.
"""

import hashlib
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from simgate.errors import InputError, SimgateError, describe_error
from simgate.evidence.ledger import Ledger
from simgate.evidence.statements import DecisionEvent, StoredFile
from simgate.system.hashing import hash_file
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

FOLDER = "evidence"
DVC_FILE = "evidence.dvc"
_CHUNK_BYTES = 4 * 1024 * 1024


class LostEvidence(SimgateError):
    """Evidence is missing, or is not as it was recorded."""

    exit_status = 10


class EvidenceStore:
    """Stores and retrieves files by their SHA-256. Get one from `open_evidence_store`."""

    def __init__(self, workspace: WorkspaceFolder, ledger: Ledger, repo: Any) -> None:
        self._root = workspace.root
        self._repo = repo
        self._cache = repo.cache.local
        self.stored_files: dict[str, StoredFile] = {}
        """Every stored file, by its SHA-256. Where several records list a file, the oldest one's entry is used."""
        for record in reversed(ledger.of_kind(DecisionEvent)):
            for stored in record.event.kept:
                self.stored_files[stored.sha256] = stored

    @cached_property
    def remote(self) -> Any:
        """DVC's default remote, or None."""
        with _translate_remote_errors():
            if not self._repo.config["core"].get("remote"):
                return None
            return self._repo.cloud.get_remote_odb()

    def check_remote(self) -> bool:
        """Say whether there is a remote. Raise SimgateError if there is one and it does not answer."""
        with _translate_remote_errors():
            if self.remote:
                self.remote.exists("0" * 32)  # Any MD5 will do.
        return bool(self.remote)

    def add(self, path: Path, sha256: str, kind: str, label: str) -> StoredFile | None:
        """Store a file. Return its entry for the ledger, or None if it already has one.

        Raise LostEvidence if the file has to be copied, and is missing or does not have the hash `sha256`.
        """
        existing = self.stored_files.get(sha256)
        if existing and self._cache_path(existing.md5).is_file():
            return None
        try:
            with path.open("rb") as file:
                md5, size = self._copy_to_cache(file, sha256)
        except (FileNotFoundError, LostEvidence) as error:
            raise LostEvidence(
                f"{label} changed while the run was under way. Run again, which repeats no episode."
            ) from error
        if existing:
            return None
        stored = StoredFile(kind=kind, path=label, sha256=sha256, md5=md5, size=size)
        self.stored_files[sha256] = stored
        return stored

    def local_copies(self, stored: StoredFile) -> list[Path]:
        """Return a file's distinct copies on this machine, in the cache and in evidence/, without checking them."""
        locations = (self._cache_path(stored.md5), self._root / FOLDER / stored.sha256)
        paths = [path for path in locations if path.is_file()]
        if len(paths) > 1 and paths[0].samefile(paths[1]):
            return paths[:1]
        return paths

    def verified_path(self, sha256: str) -> Path:
        """Return the path of a copy whose hash has been checked. Download one if this machine has no intact copy."""
        stored = self.stored_files.get(sha256)
        if not stored:
            raise LostEvidence(f"No record of the ledger says where the file with the hash {sha256} is kept.")
        copies = self.local_copies(stored)
        intact_copy = _first_intact(copies, sha256)
        if intact_copy:
            return intact_copy

        with suppress(LostEvidence), self.open_remote_copy(stored) as remote_file:
            if remote_file:
                md5, _ = self._copy_to_cache(remote_file, sha256)
                return self._cache_path(md5)

        damage = "altered" if copies else "lost or altered"
        hint = "" if self.remote else " DVC has no default remote here."
        raise LostEvidence(f"The kept copy of the {stored.kind} {stored.path} is {damage}.{hint}")

    def restore(self, files: Iterable[tuple[Path, str]]) -> None:
        """Copy files out of the store. Each is a pair of a destination and the hash of what goes there."""
        for path, sha256 in files:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.verified_path(sha256), path)

    @contextmanager
    def open_remote_copy(self, stored: StoredFile) -> Iterator[IO[bytes] | None]:
        """Open a file's copy on the remote, without checking it. Yield None if there is no remote or no such copy."""
        with _translate_remote_errors():
            file = None
            if self.remote:
                with suppress(FileNotFoundError):
                    file = self.remote.fs.open(self.remote.oid_to_path(stored.md5), "rb")
            try:
                yield file
            finally:
                if file:
                    file.close()

    def is_dvc_file_current(self) -> bool:
        """Say whether evidence.dvc tracks exactly the stored files, which is what protects them from `dvc gc`."""
        if not self.stored_files:
            return True
        dvc_file = self._root / DVC_FILE
        if not dvc_file.is_file():
            return False
        listing_oid, _ = self._folder_listing()
        return listing_oid.encode() in dvc_file.read_bytes()

    def write_dvc_file(self) -> None:
        """Bring evidence.dvc and evidence/ up to date.

        Both follow from the ledger alone, so after a merge conflict either side of evidence.dvc will do.
        """
        if not self.stored_files:
            return
        listing_oid, listing = self._folder_listing()
        listing_path = self._cache_path(listing_oid)
        if not listing_path.is_file():
            write_atomic(listing_path, listing)
            self._cache.protect(str(listing_path))
        self._link_into_folder()
        if not self.is_dvc_file_current():
            output = {
                "md5": listing_oid,
                "size": sum(stored.size for stored in self.stored_files.values()),
                "nfiles": len(self.stored_files),
                "hash": "md5",
                "path": FOLDER,
            }
            write_atomic(self._root / DVC_FILE, documents.dump({"outs": [output]}, inline=False).encode())

    def push(self) -> tuple[int, list[StoredFile]]:
        """Send the remote what it lacks. Return the number of files sent, and the files with no intact copy left."""
        if not self.remote:
            return 0, [stored for stored in self.stored_files.values() if not self.local_copies(stored)]

        with _translate_remote_errors():
            listing_oid = self._folder_listing()[0] if self.stored_files else None
            oids = [stored.md5 for stored in self.stored_files.values()]
            if listing_oid:
                oids.append(listing_oid)
            on_remote = set(self.remote.oids_exist(oids))

            to_send = {}
            lost = []
            for stored in self.stored_files.values():
                if stored.md5 in on_remote:
                    continue
                intact_copy = _first_intact(self.local_copies(stored), stored.sha256)
                if intact_copy:
                    to_send[stored.md5] = intact_copy
                else:
                    lost.append(stored)

            if to_send:
                self._upload(to_send)
            # DVC takes a folder's listing to mean that all its files are there, so the listing goes last.
            if listing_oid and listing_oid not in on_remote and not lost:
                self._upload({listing_oid: self._cache_path(listing_oid)})
        return len(to_send), lost

    def _upload(self, paths_by_oid: Mapping[str, Path]) -> None:
        from dvc_objects.fs import localfs

        paths = [str(path) for path in paths_by_oid.values()]
        self.remote.add(paths, localfs, list(paths_by_oid), check_exists=False)

    def _cache_path(self, oid: str) -> Path:
        """Return where the cache has an object. DVC's object id is an MD5, followed by `.dir` for a folder."""
        return Path(self._cache.oid_to_path(oid))

    def _folder_listing(self) -> tuple[str, bytes]:
        """Return the object id and the content of the listing by which DVC describes evidence/."""
        from dvc_data.hashfile.tree import Tree

        entries = [{"md5": stored.md5, "relpath": stored.sha256} for stored in self.stored_files.values()]
        listing = Tree.from_list(entries, "md5").as_bytes()
        md5 = hashlib.md5(listing, usedforsecurity=False).hexdigest()
        return f"{md5}.dir", listing

    def _link_into_folder(self) -> None:
        """Give evidence/ a hard link to each cached file that it lacks."""
        folder = self._root / FOLDER
        folder.mkdir(exist_ok=True)
        present = {path.name for path in folder.iterdir()}
        for sha256 in self.stored_files.keys() - present:
            with suppress(OSError):  # It is not on this machine, or the cache is on another disk.
                os.link(self._cache_path(self.stored_files[sha256].md5), folder / sha256)

    def _copy_to_cache(self, file: IO[bytes], expected_sha256: str) -> tuple[str, int]:
        """Copy a file into the cache, and return its MD5 and its size. Raise LostEvidence if its hash is wrong.

        It is hashed and copied in one pass, so what is hashed is what is stored, even if the file changes meanwhile.
        """
        self._cache.makedirs(self._cache.path)
        sha256 = hashlib.sha256()
        md5 = hashlib.md5(usedforsecurity=False)
        with tempfile.TemporaryDirectory(dir=self._cache.path, prefix=".partial-") as scratch:
            partial = Path(scratch) / "file"
            with partial.open("wb") as copy:
                while chunk := file.read(_CHUNK_BYTES):
                    sha256.update(chunk)
                    md5.update(chunk)
                    copy.write(chunk)
                copy.flush()
                os.fsync(copy.fileno())
            if sha256.hexdigest() != expected_sha256:
                raise LostEvidence(f"A file does not have the hash {expected_sha256}.")
            target = self._cache_path(md5.hexdigest())
            self._cache.makedirs(str(target.parent))
            partial.replace(target)
        self._cache.protect(str(target))
        return md5.hexdigest(), target.stat().st_size


@contextmanager
def open_evidence_store(workspace: WorkspaceFolder, ledger: Ledger) -> Iterator[EvidenceStore]:
    """Open the workspace's evidence store, with the files that the ledger lists."""
    with open_dvc_repo(workspace) as repo:
        yield EvidenceStore(workspace, ledger, repo)


@contextmanager
def open_dvc_repo(workspace: WorkspaceFolder) -> Iterator[Any]:
    """Open the workspace as a DVC repository, with DVC's logging silenced."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    for name in ("dvc", "dvc_data", "dvc_objects"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        repo = Repo(str(workspace.root))
    except DvcException as error:
        raise InputError(f"DVC cannot open {workspace.root}: {describe_error(error)}") from error
    with repo:
        yield repo


def _first_intact(paths: Iterable[Path], sha256: str) -> Path | None:
    return next((path for path in paths if hash_file(path) == sha256), None)


@contextmanager
def _translate_remote_errors() -> Iterator[None]:
    try:
        yield
    except SimgateError:
        raise
    except Exception as error:  # Each kind of remote has errors of its own.
        without_credentials = re.sub(r"://[^/@ ]*@", "://", describe_error(error))
        raise SimgateError(f"DVC's remote failed: {without_credentials}") from error
