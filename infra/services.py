"""Start the services of compose.yaml as plain processes: PostgreSQL, an S3 store, MLflow and Prefect.

It needs simgate's `services` extra, PostgreSQL's programs, and SeaweedFS's `weed` on the PATH.
It writes FOLDER/env when all of them answer, and runs until SIGTERM or Ctrl-C.
"""

import argparse
import ipaddress
import json
import os
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from simgate.system.orphans import sweep_at_exit
from simgate.workspace.storage import write_atomic

LOOPBACK = "127.0.0.1"
BUCKETS = ("inbox", "dvc", "ledger", "mlflow")
_INNER = ("master", "volume", "filer")
"""SeaweedFS's own parts."""
PORTS = ("prefect", "mlflow", "s3", "postgres", *_INNER, *(f"{name}-grpc" for name in ("s3", *_INNER)))
_START_S, _STOP_S, _LEAST_PASSWORD = 300, 30, 12


class Services:
    def __init__(self, folder: Path, host: str, first_port: int, login: str, stack: ExitStack) -> None:
        self._folder, self._host, self._login, self._stack = folder, host, login, stack
        self._ports = {name: first_port + place for place, name in enumerate(PORTS)}
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        if not (kept := folder / "secrets.json").exists():
            made = {name: secrets.token_hex(20) for name in ("postgres", "s3-id", "s3", "filer", "mlflow")}
            write_atomic(kept, json.dumps(made).encode())
        self._secrets: dict[str, str] = json.loads(kept.read_bytes())

    def start(self) -> dict[str, str]:
        """Returns the environment of a client."""
        for name, port in self._ports.items():
            try:
                socket.create_server((self._host_of(name), port)).close()
            except OSError as error:
                sys.exit(f"The port {port}, for {name}, cannot be used: {error}. Choose another --first-port.")
        self._start_s3()
        self._start_postgres()
        self._start_servers()
        self._wait("s3", self._has_buckets)
        self._wait("mlflow", lambda: _answers(f"{self._url('mlflow')}/health"))
        self._wait("prefect", lambda: _answers(f"{self._url('prefect')}/api/health"))
        user, _, password = self._login.partition(":")
        login = {"MLFLOW_TRACKING_USERNAME": user, "MLFLOW_TRACKING_PASSWORD": password}
        return {
            "PREFECT_API_URL": f"{self._url('prefect')}/api",
            "MLFLOW_TRACKING_URI": self._url("mlflow"),
            **self._s3_client,
            **(login | {"PREFECT_API_AUTH_STRING": self._login} if self._login else {}),
        }

    def check(self) -> None:
        for name, process in self._running.items():
            if process.poll() is not None:
                sys.exit(f"{name} has ended. See {self._folder / name}.log.")

    def _url(self, name: str) -> str:
        return f"http://{self._host_of(name)}:{self._ports[name]}"

    def _host_of(self, name: str) -> str:
        """SeaweedFS would open its port for changing identities together with that for S3."""
        return self._host if name in ("prefect", "mlflow") else LOOPBACK

    def _run(self, name: str, command: list[Any], stop: int = signal.SIGTERM, **keys: Any) -> None:
        with (self._folder / f"{name}.log").open("ab") as log:
            keys |= {"env": os.environ | keys.get("env", {}), "stdout": log, "stderr": log, "cwd": self._folder}
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **keys)
        self._running[name] = process
        self._stack.callback(_stop, process, stop)

    def _wait(self, name: str, is_up: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_S
        while not is_up():
            self.check()
            if time.monotonic() > deadline:
                sys.exit(f"{name} does not answer. See {self._folder / name}.log.")
            time.sleep(0.5)

    @property
    def _s3_client(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self._url("s3"),
            "AWS_ACCESS_KEY_ID": self._secrets["s3-id"],
            "AWS_SECRET_ACCESS_KEY": self._secrets["s3"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def _start_s3(self) -> None:
        (data := self._folder / "s3").mkdir(exist_ok=True)
        flags = [f"-{name.partition('-')[0]}.port{'.grpc' * ('-' in name)}={self._ports[name]}" for name in PORTS[4:]]
        flags += f"-s3.port={self._ports['s3']}", f"-s3.ip.bind={LOOPBACK}", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"
        flags += "-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=1000"
        settings = self._s3_client | {"WEED_JWT_FILER_SIGNING_KEY": self._secrets["filer"]}
        self._run(
            "s3", [_find("weed"), "server", "-s3", f"-dir={data}", "-volume.preStopSeconds=0", *flags], env=settings
        )

    def _has_buckets(self) -> bool:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError

        keys = self._secrets["s3-id"], self._secrets["s3"]
        client = boto3.Session(*keys, region_name="us-east-1").client("s3", endpoint_url=self._url("s3"))
        with suppress(BotoCoreError, ClientError):
            there = {one["Name"] for one in client.list_buckets()["Buckets"]}
            for name in (name for name in BUCKETS if name not in there):
                client.create_bucket(Bucket=name, ObjectLockEnabledForBucket=name == "ledger")
            return True
        return False

    def _database(self, name: str, driver: str = "") -> str:
        return f"postgresql{driver}://simgate:{self._secrets['postgres']}@{LOOPBACK}:{self._ports['postgres']}/{name}"

    def _start_postgres(self) -> None:
        import psycopg2

        home, programs = self._folder / "postgres", Path(_find("initdb", "/usr/lib/postgresql")).resolve().parent
        owner: dict[str, Any] = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
        home.mkdir(exist_ok=True)
        if not (home / "data" / "PG_VERSION").exists():
            (password := home / "password").write_text(self._secrets["postgres"])
            for path in (home, password) if owner else ():
                shutil.chown(path, "nobody")
            flags = ["--username=simgate", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
            command: list[Any] = [programs / "initdb", *flags, f"--pwfile={password}", home / "data"]
            made = subprocess.run(command, capture_output=True, text=True, cwd="/", check=False, **owner)
            password.unlink()
            if made.returncode:
                sys.exit(f"PostgreSQL cannot set up {home}: {made.stderr}")
        flags = ["-h", LOOPBACK, "-p", str(self._ports["postgres"]), "-k", ""]
        self._run("postgres", [programs / "postgres", "-D", home / "data", *flags], signal.SIGINT, **owner)

        def has_databases() -> bool:
            with suppress(psycopg2.OperationalError), closing(psycopg2.connect(self._database("postgres"))) as server:
                server.autocommit = True
                for name in ("mlflow", "prefect"):
                    with suppress(psycopg2.errors.DuplicateDatabase):
                        server.cursor().execute(f"CREATE DATABASE {name}")
                return True
            return False

        self._wait("postgres", has_databases)

    def _start_servers(self) -> None:
        user, _, password = self._login.partition(":")
        python, names = [sys.executable, "-P", "-m"], {self._host, LOOPBACK, "localhost"}
        mlflow = {
            "MLFLOW_BACKEND_STORE_URI": self._database("mlflow", "+psycopg2"),
            "MLFLOW_ARTIFACTS_DESTINATION": "s3://mlflow",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_SERVER_ALLOWED_HOSTS": ",".join(f"{name}:{self._ports['mlflow']}" for name in names),
            "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": self._url("mlflow"),
            "MLFLOW_FLASK_SERVER_SECRET_KEY": self._secrets["mlflow"],
            **({"MLFLOW_AUTH_ADMIN_USERNAME": user, "MLFLOW_AUTH_ADMIN_PASSWORD": password} if self._login else {}),
        }
        flags = ["--workers", "1", *["--app-name", "basic-auth"] * bool(self._login), *self._binding("mlflow")]
        self._run("mlflow", [*python, "mlflow", "server", *flags], env=mlflow | self._s3_client)
        prefect = {
            "PREFECT_HOME": str(self._folder / "prefect"),
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": self._database("prefect", "+asyncpg"),
            "PREFECT_SERVER_UI_API_URL": f"{self._url('prefect')}/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self._folder / "prefect" / "page"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": self._url("prefect"),
            **({"PREFECT_SERVER_API_AUTH_STRING": self._login} if self._login else {}),
        }
        self._run("prefect", [*python, "prefect", "server", "start", "--ui", *self._binding("prefect")], env=prefect)

    def _binding(self, name: str) -> list[str]:
        return ["--host", self._host, "--port", str(self._ports[name])]


def _find(program: str, below: str | None = None) -> str:
    """Debian keeps PostgreSQL's off the PATH, in a folder for each version."""
    elsewhere = sorted(Path(below).glob(f"*/bin/{program}")) if below else []
    if not (found := elsewhere[-1] if elsewhere else shutil.which(program)):
        sys.exit(f"`{program}` is not installed. conda-forge has seaweedfs and postgresql.")
    return str(found)


def _answers(url: str) -> bool:
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).close()
    except OSError as error:
        return isinstance(error, urllib.error.HTTPError) and error.code == 401
    return True


def _stop(process: "subprocess.Popen[bytes]", number: int) -> None:
    process.send_signal(number)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_S)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the data, the logs and the passwords, which are made at random")
    parser.add_argument("--host", default=LOOPBACK, help="this machine's name or address; needs SIMGATE_LOGIN")
    parser.add_argument("--first-port", type=int, default=4200, help=f"of {len(PORTS)} in a row (default 4200)")
    asked, login = parser.parse_args(), os.environ.get("SIMGATE_LOGIN", "")
    try:
        address = ipaddress.IPv4Address(socket.gethostbyname(asked.host))
    except OSError as error:
        parser.error(f"--host {asked.host}: {error}")
    if login and not (login.partition(":")[0] and len(login.partition(":")[2]) >= _LEAST_PASSWORD):
        parser.error(f"SIMGATE_LOGIN takes USER:PASSWORD, with a password of {_LEAST_PASSWORD} characters or more.")
    if not login and not address.is_loopback:
        parser.error("Other machines could reach that host, so set SIMGATE_LOGIN=USER:PASSWORD.")
    if address.is_unspecified or (address.is_loopback and asked.host not in ("localhost", str(address))):
        parser.error(f"--host {asked.host} is {address} here. Give the address by which clients reach this machine.")
    folder = asked.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    os.umask(0o077)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sweep_at_exit()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        (folder / "env").unlink(missing_ok=True)
        services = Services(folder, asked.host, asked.first_port, login, stack)
        client = services.start()
        write_atomic(folder / "env", "".join(f"export {k}={shlex.quote(v)}\n" for k, v in client.items()).encode())
        print(f"Prefect: {client['PREFECT_API_URL'].removesuffix('/api')}\nMLflow: {client['MLFLOW_TRACKING_URI']}")
        print(f"S3: {client['AWS_ENDPOINT_URL']}, with the buckets {', '.join(BUCKETS)}")
        print(f"To use them: . {shlex.quote(str(folder / 'env'))}", flush=True)
        while True:
            services.check()
            time.sleep(1)


if __name__ == "__main__":
    main()
