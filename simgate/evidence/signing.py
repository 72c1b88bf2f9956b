"""Ed25519 keys, and DSSE envelopes. A public key travels as the hex of its 32 bytes."""

import hashlib
import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from simgate.errors import InputError, describe
from simgate.system.terminal import note
from simgate.system.text import decode

# securesystemslib would import boto3 for keys that AWS keeps, which we do not use. That is a tenth of a small run.
sys.modules.setdefault("boto3", None)  # type: ignore[arg-type]
try:
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import Error as SigningError
    from securesystemslib.signer import CryptoSigner, SSlibKey
finally:
    if sys.modules["boto3"] is None:
        del sys.modules["boto3"]

KEY_VARIABLE, PASSPHRASE_VARIABLE = "SIMGATE_SIGNING_KEY", "SIMGATE_SIGNING_PASSPHRASE"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
_KEY_BYTES = 1 << 16


def key_path() -> Path:
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    given = os.environ.get(KEY_VARIABLE, "")
    if "PRIVATE KEY" in given:
        raise InputError(f"{KEY_VARIABLE} takes the path of a key's file, and not the key itself.")
    return Path(given or home / "simgate" / "signing-key.pem").expanduser().absolute()


def own_public_key() -> str | None:
    """None where this machine has no key that can be read, as an auditor's need not."""
    with suppress(InputError):
        return public_of(_read_private(key_path()))
    return None


def signing_key(workspace_root: Path | None) -> Ed25519PrivateKey:
    """The one in the default place is made when it is first needed."""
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
            f"{KEY_VARIABLE} names {path}, which is absent. `openssl genpkey -algorithm ed25519` makes a key."
        )
    return _read_private(path)


def write_new_key(path: Path) -> None:
    """Only its owner can read it, and one that another process has made meanwhile stays."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as file, suppress(FileExistsError):
        file.write(pem)
        os.fsync(file.fileno())
        os.link(file.name, path)


def _key_text(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return decode(file.read(_KEY_BYTES)).strip().replace("\r\n", "\n").encode() + b"\n"
    except OSError as error:
        raise InputError(f"The key {path} cannot be read: {error.strerror}.") from error


def _read_private(path: Path) -> Ed25519PrivateKey:
    text, passphrase = _key_text(path), os.environ.get(PASSPHRASE_VARIABLE, "").encode() or None
    load = serialization.load_ssh_private_key if b"OPENSSH" in text else serialization.load_pem_private_key
    try:
        key = load(text, passphrase)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise InputError(
            f"{path} is no private key that can be opened. Where it has a passphrase, put that in "
            f"{PASSPHRASE_VARIABLE}. ({describe(error)[:150]})"
        ) from error
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is no Ed25519 key. `openssl genpkey -algorithm ed25519` makes one.")
    return key


def read_public(path: Path) -> str:
    """From PEM, or from OpenSSH's line."""
    text = _key_text(path)
    if b"PRIVATE KEY" in text:
        raise InputError(f"{path} is a private key. Give the public one, which `simgate audit key` prints.")
    try:
        key = (serialization.load_ssh_public_key if text.startswith(b"ssh-") else serialization.load_pem_public_key)(
            text
        )
    except (ValueError, UnsupportedAlgorithm) as error:
        raise InputError(f"{path} is no public key in PEM. `simgate audit key` prints one.") from error
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path} is no Ed25519 key.")
    return key.public_bytes_raw().hex()


def public_of(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def as_pem(public: str) -> str:
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public))
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def key_id(public: str) -> str:
    return hashlib.sha256(bytes.fromhex(public)).hexdigest()[:32]


def _verifier(public: str) -> SSlibKey:
    return SSlibKey(key_id(public), "ed25519", "ed25519", {"public": public})


def seal(payload: bytes, key: Ed25519PrivateKey) -> bytes:
    envelope = Envelope(payload, PAYLOAD_TYPE, {})
    envelope.sign(CryptoSigner(key, _verifier(public_of(key))))
    return json.dumps(envelope.to_dict(), indent=1).encode() + b"\n"


def unseal(data: bytes) -> Envelope:
    """Raises ValueError for what is no envelope of ours. The signature is not yet checked."""
    try:
        envelope = Envelope.from_dict(json.loads(data))
    except (KeyError, TypeError, AttributeError, RecursionError, SigningError) as error:
        raise ValueError(describe(error)) from error
    if envelope.payload_type != PAYLOAD_TYPE:
        raise ValueError("it holds no in-toto statement")
    return envelope


def is_signed_by(envelope: Envelope, public: str) -> bool:
    try:
        envelope.verify([_verifier(public)], 1)
    except SigningError:
        return False
    return True
