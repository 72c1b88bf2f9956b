# From the project's root:
#   docker build -f infra/Dockerfile -t simgate .
#   docker build -f infra/Dockerfile -t simgate-isaac --build-arg PINS=isaac .
FROM python:3.12-slim-bookworm
ARG PINS=dev

# KubeRay's probes use wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git libosmesa6 wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/simgate
COPY requirements/ requirements/
# The versions that the tests run with, and the agent of Ray that KubeRay's probes ask.
RUN pip install --no-cache-dir --no-deps --requirement "requirements/${PINS}.txt" \
    && pip install --no-cache-dir --constraint "requirements/${PINS}.txt" "ray[default]"
COPY . .
RUN pip install --no-cache-dir --no-deps . \
    && useradd --create-home --uid 1000 simgate \
    && install --directory --owner simgate /workspace /state

# simgate sets these for itself. The servers of Prefect, MLflow and Ray start without it.
ENV DO_NOT_TRACK=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    RAY_USAGE_STATS_ENABLED=0
USER simgate
# With this file, Ray does not probe the clouds' metadata addresses.
RUN echo "{}" > "$HOME/ray_bootstrap_config.yaml"
WORKDIR /workspace
CMD ["simgate", "serve"]
