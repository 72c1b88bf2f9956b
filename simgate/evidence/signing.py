"""Ed25519 keys, and the DSSE envelopes that they sign. A public key is passed around as the hex of its 32 bytes."""

import hashlib
import json
import os
import shlex
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from simgate.errors import InputError, describe_error
from simgate.system.terminal import note
from simgate.system.text import decode

# Hide boto3 while securesystemslib loads. It would import boto3 for keys that AWS manages, which simgate does not use,
# and that import takes a tenth of a small run.
sys.modules.setdefault("boto3", None)  # type: ignore[arg-type]
try:
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import Error as SigningError
    from securesystemslib.signer import CryptoSigner, SSlibKey
finally:
    if sys.modules["boto3"] is None:
        del sys.modules["boto3"]

KEY_VARIABLE = "SIMGATE_SIGNING_KEY"
PASSPHRASE_VARIABLE = "SIMGATE_SIGNING_PASSPHRASE"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
_MAX_KEY_FILE_BYTES = 64 * 1024
_KEY_ID_DIGITS = 32
_MAX_CAUSE_CHARACTERS = 150


def key_path() -> Path:
    """Return the path of this machine's signing key, from SIMGATE_SIGNING_KEY or in the user's configuration folder."""
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    configured = os.environ.get(KEY_VARIABLE, "")
    if "PRIVATE KEY" in configured:
        raise InputError(f"{KEY_VARIABLE} takes the path of a key's file, and not the key itself.")
    path = Path(configured) if configured else config_home / "simgate" / "signing-key.pem"
    return path.expanduser().absolute()


def local_public_key() -> str | None:
    """Return this machine's public key, or None if it has no key that can be read. An auditor does not need one."""
    with suppress(InputError):
        return public_key_of(_read_private_key(key_path()))
    return None


def signing_key(workspace_root: Path | None) -> Ed25519PrivateKey:
    """Return this machine's private key, which must lie outside the workspace. The default is created on first use."""
    path = key_path()
    if workspace_root and path.resolve().is_relative_to(workspace_root.resolve()):
        raise InputError(
            f"The signing key {path} lies in the workspace, where whoever can edit the evidence could sign it too. "
            f"Move it out, and name it in {KEY_VARIABLE}."
        )
    if not path.exists() and not os.environ.get(KEY_VARIABLE):
        try:
            write_new_key(path)
        except OSError as error:
            raise InputError(
                f"No signing key can be made in {path}: {error.strerror}. Name one in {KEY_VARIABLE}."
            ) from error
        note(f"Made the signing key {path}. Back it up.")
    if not path.exists():
        raise InputError(
            f"{KEY_VARIABLE} names {path}, which is absent. Make a key with "
            f"`openssl genpkey -algorithm ed25519 -out {shlex.quote(str(path))}`."
        )
    return _read_private_key(path)


def write_new_key(path: Path) -> None:
    """Write a new private key that only its owner can read. If another process has just written one, keep that."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as file, suppress(FileExistsError):
        file.write(pem)
        os.fsync(file.fileno())
        os.link(file.name, path)  # Unlike a rename, a link never replaces a file.


def read_public_key(path: Path) -> str:
    """Read a public key from a file in PEM or OpenSSH form."""
    text = _read_key_file(path)
    if b"PRIVATE KEY" in text:
        raise InputError(f"{path} is a private key. Give the public one, which `simgate audit key` prints.")
    load = serialization.load_ssh_public_key if text.startswith(b"ssh-") else serialization.load_pem_public_key
    try:
        key = load(text)
    except (ValueError, UnsupportedAlgorithm) as error:
        raise InputError(f"{path} is not a public key in PEM. `simgate audit key` prints one.") from error
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path} is not an Ed25519 key.")
    return key.public_bytes_raw().hex()


def public_key_of(key: Ed25519PrivateKey) -> str:
    """Return the public key of a private key, in hex."""
    return key.public_key().public_bytes_raw().hex()


def as_pem(public_key: str) -> str:
    """Convert a public key from hex to PEM."""
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def key_id(public_key: str) -> str:
    """Return the id by which people and envelopes name a key: the start of the SHA-256 of its bytes."""
    return hashlib.sha256(bytes.fromhex(public_key)).hexdigest()[:_KEY_ID_DIGITS]


def sign_envelope(payload: bytes, key: Ed25519PrivateKey) -> bytes:
    """Sign a payload, and return the JSON of its envelope."""
    envelope = Envelope(payload, PAYLOAD_TYPE, signatures={})
    envelope.sign(CryptoSigner(key, _verification_key(public_key_of(key))))
    return json.dumps(envelope.to_dict(), indent=1).encode() + b"\n"


def parse_envelope(data: bytes) -> Envelope:
    """Parse an envelope without checking its signature. Raise ValueError unless it contains an in-toto statement."""
    try:
        envelope = Envelope.from_dict(json.loads(data))
    except (KeyError, TypeError, AttributeError, RecursionError, SigningError) as error:
        raise ValueError(describe_error(error)) from error
    if envelope.payload_type != PAYLOAD_TYPE:
        raise ValueError("it contains no in-toto statement")
    return envelope


def is_signed_by(envelope: Envelope, public_key: str) -> bool:
    """Say whether the envelope has a valid signature by this key."""
    try:
        envelope.verify([_verification_key(public_key)], threshold=1)
    except SigningError:
        return False
    return True


def _verification_key(public_key: str) -> SSlibKey:
    return SSlibKey(keyid=key_id(public_key), keytype="ed25519", scheme="ed25519", keyval={"public": public_key})


def _read_key_file(path: Path) -> bytes:
    """Return the text of a key's file as UTF-8 with Unix line ends."""
    try:
        with path.open("rb") as file:
            text = decode(file.read(_MAX_KEY_FILE_BYTES))
    except OSError as error:
        raise InputError(f"The key {path} cannot be read: {error.strerror}.") from error
    return text.strip().replace("\r\n", "\n").encode() + b"\n"


def _read_private_key(path: Path) -> Ed25519PrivateKey:
    text = _read_key_file(path)
    passphrase = os.environ.get(PASSPHRASE_VARIABLE, "").encode() or None
    load = serialization.load_ssh_private_key if b"OPENSSH" in text else serialization.load_pem_private_key
    try:
        key = load(text, passphrase)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        cause = describe_error(error)[:_MAX_CAUSE_CHARACTERS]
        raise InputError(
            f"{path} cannot be opened as a private key. If it has a passphrase, put that in "
            f"{PASSPHRASE_VARIABLE}. ({cause})"
        ) from error
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not an Ed25519 key. `openssl genpkey -algorithm ed25519 -out FILE` makes one.")
    return key
