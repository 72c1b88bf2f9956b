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
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from http import HTTPStatus
from pathlib import Path

from simgate.system.orphans import sweep_at_exit
from simgate.workspace.storage import write_atomic

LOOPBACK = "127.0.0.1"
BUCKETS = ("inbox", "dvc", "ledger", "mlflow")
REGION = "us-east-1"
SEAWEEDFS_PORT_FLAGS = {
    "master": "-master.port",
    "volume": "-volume.port",
    "filer": "-filer.port",
    "s3-grpc": "-s3.port.grpc",
    "master-grpc": "-master.port.grpc",
    "volume-grpc": "-volume.port.grpc",
    "filer-grpc": "-filer.port.grpc",
}
"""The ports over which SeaweedFS's parts talk to each other, and the flag that sets each."""
PORTS = ("prefect", "mlflow", "s3", "postgres", *SEAWEEDFS_PORT_FLAGS)
"""Ports are numbered in this order, from --first-port on."""
START_TIMEOUT_S = 300
STOP_TIMEOUT_S = 30
MIN_PASSWORD_LENGTH = 12


class Services:
    """The four services, with their data, logs and secrets in one folder. They stop when `stack` closes.

    `login` is USER:PASSWORD for MLflow and Prefect, or empty for no login.
    """

    def __init__(self, folder: Path, host: str, first_port: int, login: str, stack: ExitStack) -> None:
        self._folder = folder
        self._host = host
        self._login = login
        self._user, _, self._password = login.partition(":")
        self._stack = stack
        self._ports = {name: first_port + offset for offset, name in enumerate(PORTS)}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._secrets = _read_or_create_secrets(folder / "secrets.json")

    def start(self) -> dict[str, str]:
        """Start the services, wait until all of them answer, and return the environment variables of a client."""
        self._exit_if_a_port_is_taken()
        self._start_s3()
        self._start_postgres()
        self._start_mlflow()
        self._start_prefect()
        self._wait_for("s3", self._try_to_create_buckets)
        self._wait_for("mlflow", lambda: _is_answering(self._url("mlflow") + "/health"))
        self._wait_for("prefect", lambda: _is_answering(self._url("prefect") + "/api/health"))
        return self._client_variables()

    def exit_if_any_has_ended(self) -> None:
        """Exit, naming the log to read, if a service's process is no longer running."""
        for name, process in self._processes.items():
            if process.poll() is not None:
                sys.exit(f"{name} has ended. See {self._log_file(name)}.")

    def _exit_if_a_port_is_taken(self) -> None:
        for name, port in self._ports.items():
            try:
                socket.create_server((self._host_of(name), port)).close()
            except OSError as error:
                sys.exit(f"The port {port}, for {name}, cannot be used: {error}. Choose another --first-port.")

    def _start_s3(self) -> None:
        data = self._folder / "s3"
        data.mkdir(exist_ok=True)
        port_flags = [f"{flag}={self._ports[name]}" for name, flag in SEAWEEDFS_PORT_FLAGS.items()]
        command = [
            _find_program("weed"),
            "server",
            "-s3",
            f"-dir={data}",
            "-volume.preStopSeconds=0",
            *port_flags,
            f"-s3.port={self._ports['s3']}",
            f"-s3.ip.bind={LOOPBACK}",
            f"-ip={LOOPBACK}",
            f"-ip.bind={LOOPBACK}",
            "-s3.port.iceberg=0",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=1024",
            "-volume.max=1000",
        ]
        variables = self._s3_variables()
        variables["WEED_JWT_FILER_SIGNING_KEY"] = self._secrets["filer"]
        self._spawn("s3", command, variables)

    def _try_to_create_buckets(self) -> bool:
        """Create the buckets that are missing. Return False if the store is not ready yet."""
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError

        session = boto3.Session(self._secrets["s3-id"], self._secrets["s3"], region_name=REGION)
        client = session.client("s3", endpoint_url=self._url("s3"))
        try:
            existing = {bucket["Name"] for bucket in client.list_buckets()["Buckets"]}
            for name in BUCKETS:
                if name not in existing:
                    client.create_bucket(Bucket=name, ObjectLockEnabledForBucket=name == "ledger")
        except (BotoCoreError, ClientError):
            return False
        return True

    def _start_postgres(self) -> None:
        import psycopg2

        home = self._folder / "postgres"
        programs = Path(_find_program("initdb", versions_folder="/usr/lib/postgresql")).resolve().parent
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        home.mkdir(exist_ok=True)
        if not (home / "data" / "PG_VERSION").exists():
            self._initialise_postgres(programs / "initdb", home, user)

        port = str(self._ports["postgres"])
        command = [str(programs / "postgres"), "-D", str(home / "data"), "-h", LOOPBACK, "-p", port, "-k", ""]
        self._spawn("postgres", command, variables={}, stop_signal=signal.SIGINT, user=user)

        def try_to_create_databases() -> bool:
            try:
                with closing(psycopg2.connect(self._database_url("postgres"))) as connection:
                    connection.autocommit = True
                    for name in ("mlflow", "prefect"):
                        with suppress(psycopg2.errors.DuplicateDatabase):
                            connection.cursor().execute(f"CREATE DATABASE {name}")
            except psycopg2.OperationalError:
                return False
            return True

        self._wait_for("postgres", try_to_create_databases)

    def _initialise_postgres(self, initdb: Path, home: Path, user: str | None) -> None:
        password_file = home / "password"
        password_file.write_text(self._secrets["postgres"])
        if user:
            shutil.chown(home, user)
            shutil.chown(password_file, user)
        flags = ["--username=simgate", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        command = [str(initdb), *flags, f"--pwfile={password_file}", str(home / "data")]
        result = subprocess.run(command, capture_output=True, text=True, cwd="/", check=False, user=user)
        password_file.unlink()
        if result.returncode:
            sys.exit(f"PostgreSQL cannot set up {home}: {result.stderr}")

    def _start_mlflow(self) -> None:
        port = self._ports["mlflow"]
        allowed_hosts = [f"{host}:{port}" for host in {self._host, LOOPBACK, "localhost"}]
        variables = {
            "MLFLOW_BACKEND_STORE_URI": self._database_url("mlflow", driver="+psycopg2"),
            "MLFLOW_ARTIFACTS_DESTINATION": "s3://mlflow",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_SERVER_ALLOWED_HOSTS": ",".join(allowed_hosts),
            "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": self._url("mlflow"),
            "MLFLOW_FLASK_SERVER_SECRET_KEY": self._secrets["mlflow"],
            **self._s3_variables(),
        }
        command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
        if self._login:
            command += ["--app-name", "basic-auth"]
            variables["MLFLOW_AUTH_ADMIN_USERNAME"] = self._user
            variables["MLFLOW_AUTH_ADMIN_PASSWORD"] = self._password
        self._spawn("mlflow", command + self._address_flags("mlflow"), variables)

    def _start_prefect(self) -> None:
        variables = {
            "PREFECT_HOME": str(self._folder / "prefect"),
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": self._database_url("prefect", driver="+asyncpg"),
            "PREFECT_SERVER_UI_API_URL": self._url("prefect") + "/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self._folder / "prefect" / "page"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": self._url("prefect"),
        }
        if self._login:
            variables["PREFECT_SERVER_API_AUTH_STRING"] = self._login
        command = [sys.executable, "-P", "-m", "prefect", "server", "start", "--ui"]
        self._spawn("prefect", command + self._address_flags("prefect"), variables)

    def _spawn(
        self,
        name: str,
        command: Sequence[str],
        variables: Mapping[str, str],
        stop_signal: int = signal.SIGTERM,
        user: str | None = None,
    ) -> None:
        """Start a service's process, with `variables` added to this process's environment."""
        with self._log_file(name).open("ab") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env={**os.environ, **variables},
                user=user,
                start_new_session=True,
            )
        self._processes[name] = process
        self._stack.callback(_stop, process, stop_signal)

    def _wait_for(self, name: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not is_ready():
            self.exit_if_any_has_ended()
            if time.monotonic() > deadline:
                sys.exit(f"{name} does not answer. See {self._log_file(name)}.")
            time.sleep(0.5)

    def _client_variables(self) -> dict[str, str]:
        variables = {
            "PREFECT_API_URL": self._url("prefect") + "/api",
            "MLFLOW_TRACKING_URI": self._url("mlflow"),
            **self._s3_variables(),
        }
        if self._login:
            variables["MLFLOW_TRACKING_USERNAME"] = self._user
            variables["MLFLOW_TRACKING_PASSWORD"] = self._password
            variables["PREFECT_API_AUTH_STRING"] = self._login
        return variables

    def _s3_variables(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self._url("s3"),
            "AWS_ACCESS_KEY_ID": self._secrets["s3-id"],
            "AWS_SECRET_ACCESS_KEY": self._secrets["s3"],
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def _host_of(self, name: str) -> str:
        """Return the address on which a service listens. Only Prefect and MLflow can be opened to other machines.

        S3 stays on loopback, since SeaweedFS would open its port for changing identities together with that for S3.
        """
        return self._host if name in ("prefect", "mlflow") else LOOPBACK

    def _url(self, name: str) -> str:
        return f"http://{self._host_of(name)}:{self._ports[name]}"

    def _address_flags(self, name: str) -> list[str]:
        return ["--host", self._host, "--port", str(self._ports[name])]

    def _database_url(self, database: str, driver: str = "") -> str:
        password = self._secrets["postgres"]
        port = self._ports["postgres"]
        return f"postgresql{driver}://simgate:{password}@{LOOPBACK}:{port}/{database}"

    def _log_file(self, name: str) -> Path:
        return self._folder / f"{name}.log"


def _read_or_create_secrets(path: Path) -> dict[str, str]:
    if not path.exists():
        new_secrets = {name: secrets.token_hex(20) for name in ("postgres", "s3-id", "s3", "filer", "mlflow")}
        write_atomic(path, json.dumps(new_secrets).encode())
    return dict(json.loads(path.read_bytes()))


def _find_program(program: str, versions_folder: str | None = None) -> str:
    """Return a program's path, looking in `versions_folder` before the PATH.

    Debian keeps PostgreSQL's programs off the PATH, in a folder for each version.
    """
    if versions_folder:
        versions = sorted(Path(versions_folder).glob(f"*/bin/{program}"))
        if versions:
            return str(versions[-1])
    path = shutil.which(program)
    if not path:
        sys.exit(f"`{program}` is not installed. conda-forge has seaweedfs and postgresql.")
    return path


def _is_answering(url: str) -> bool:
    """Return whether a server is up. One that asks for a login is."""
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        without_proxy.open(url, timeout=5).close()
    except OSError as error:
        return isinstance(error, urllib.error.HTTPError) and error.code == HTTPStatus.UNAUTHORIZED
    return True


def _stop(process: "subprocess.Popen[bytes]", stop_signal: int) -> None:
    process.send_signal(stop_signal)
    with suppress(subprocess.TimeoutExpired):
        process.wait(STOP_TIMEOUT_S)


def _parse_arguments(login: str) -> argparse.Namespace:
    """Parse the command line. Refuse a weak login, and a host that other machines could reach without one."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the data, the logs and the passwords, which are made at random")
    parser.add_argument("--host", default=LOOPBACK, help="this machine's name or address; needs SIMGATE_LOGIN")
    parser.add_argument(
        "--first-port", type=int, default=4200, help=f"the first of {len(PORTS)} ports in a row (default 4200)"
    )
    arguments = parser.parse_args()
    host = arguments.host
    try:
        address = ipaddress.IPv4Address(socket.gethostbyname(host))
    except OSError as error:
        parser.error(f"--host {host}: {error}")

    user, _, password = login.partition(":")
    if login and (not user or len(password) < MIN_PASSWORD_LENGTH):
        parser.error(f"SIMGATE_LOGIN takes USER:PASSWORD, with a password of {MIN_PASSWORD_LENGTH} characters or more.")
    if not login and not address.is_loopback:
        parser.error("Other machines could reach that host, so set SIMGATE_LOGIN=USER:PASSWORD.")
    is_alias_of_loopback = address.is_loopback and host not in ("localhost", str(address))
    if address.is_unspecified or is_alias_of_loopback:
        parser.error(f"--host {host} is {address} here. Give the address by which clients reach this machine.")
    return arguments


def _announce(env_file: Path, variables: Mapping[str, str]) -> None:
    """Write a client's variables as a shell script, and print where the services are."""
    exports = [f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()]
    write_atomic(env_file, "".join(exports).encode())
    buckets = ", ".join(BUCKETS)
    print("Prefect:", variables["PREFECT_API_URL"].removesuffix("/api"))
    print("MLflow:", variables["MLFLOW_TRACKING_URI"])
    print(f"S3: {variables['AWS_ENDPOINT_URL']}, with the buckets {buckets}")
    print("To use them: .", shlex.quote(str(env_file)), flush=True)


def main() -> None:
    """Run the services until one of them ends, or until SIGTERM or Ctrl-C."""
    login = os.environ.get("SIMGATE_LOGIN", "")
    arguments = _parse_arguments(login)
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    os.umask(0o077)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sweep_at_exit()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        env_file = folder / "env"
        env_file.unlink(missing_ok=True)
        services = Services(folder, arguments.host, arguments.first_port, login, stack)
        _announce(env_file, services.start())
        while True:
            services.exit_if_any_has_ended()
            time.sleep(1)


if __name__ == "__main__":
    main()
