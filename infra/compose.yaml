# The team deployment on one machine. Each port is on loopback. compose.login.yaml opens them behind a login.
# docs/deploy.md lists the variables. None of the secrets has a default.
name: simgate

x-image: &image
  image: simgate
  pull_policy: never
  init: true
  restart: unless-stopped

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it to a random word}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it to a random word}
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-patience: &patience {interval: 5s, timeout: 5s, retries: 60}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: simgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a random word}
      POSTGRES_DB: mlflow
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {<<: *patience, test: [CMD, pg_isready, --host=127.0.0.1, --username=simgate]}

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: >-
      server -s3 -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
      -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=1000
    environment:
      <<: *s3
      WEED_JWT_FILER_SIGNING_KEY: ${S3_SECRET_KEY:?set it to a random word}
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck: {<<: *patience, test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:8333/healthz"]}

  buckets:
    <<: *image
    restart: on-failure
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        for name in {"inbox", "dvc", "ledger", "mlflow"} - {one["Name"] for one in s3.list_buckets()["Buckets"]}:
            s3.create_bucket(Bucket=name, ObjectLockEnabledForBucket=name == "ledger")
    environment: *s3
    depends_on:
      s3: {condition: service_healthy}

  mlflow:
    <<: *image
    command: mlflow server --host 0.0.0.0 --port 5000 --workers 1
    working_dir: /state
    environment:
      <<: *s3
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://simgate:${POSTGRES_PASSWORD:?}@postgres/mlflow
      MLFLOW_ARTIFACTS_DESTINATION: s3://mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:5000,127.0.0.1:5000
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["mlflow:/state"]
    healthcheck: {<<: *patience, test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:5000/health"]}
    depends_on:
      postgres: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}

  prefect:
    <<: *image
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://simgate:${POSTGRES_PASSWORD:?}@postgres/prefect
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /state/page
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200,http://localhost:4200
    ports: ["127.0.0.1:4200:4200"]
    healthcheck: {<<: *patience, test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:4200/api/health"]}
    depends_on:
      postgres: {condition: service_healthy}

  runner:
    <<: *image
    build: {context: .., dockerfile: infra/Dockerfile}
    user: ${WORKSPACE_OWNER:?set it to the UID:GID that owns the workspace}
    stop_grace_period: 1m
    environment:
      <<: *s3
      HOME: /tmp
      USER: simgate
      PREFECT_API_URL: http://prefect:4200/api
      MLFLOW_TRACKING_URI: http://mlflow:5000
      SIMGATE_SIGNING_KEY: /run/secrets/signing-key
      SIMGATE_SIGNING_PASSPHRASE:
      SIMGATE_WEBHOOK_URL:
      RAY_AUTH_TOKEN:
    secrets: [signing-key]
    volumes: ["${WORKSPACE:?set it to the workspace's folder}:/workspace"]
    depends_on:
      mlflow: {condition: service_healthy}
      prefect: {condition: service_healthy}

configs:
  databases: {content: CREATE DATABASE prefect;}

secrets:
  signing-key: {file: "${SIMGATE_SIGNING_KEY:?set it to the signing key's file}"}

volumes: {postgres: {}, s3: {}, mlflow: {}}
