# The worker's image. Build it from the repository's root: docker build -f infra/Dockerfile .
# The base may be any Debian or Ubuntu with Python 3.11 or later and its venv module.
ARG BASE=python:3.12-slim
FROM $BASE

# What the agent's local commands, and SSH backends, most often need.
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl git openssh-client procps ripgrep \
    && rm -rf /var/lib/apt/lists/*

# Comma-separated, such as modal,daytona.
ARG EXTRAS=
COPY . /tmp/perdure
# An environment of its own, so that what the agent installs with pip cannot break it.
RUN python3 -m venv /opt/perdure \
    && /opt/perdure/bin/pip install --no-cache-dir -c /tmp/perdure/constraints.txt "/tmp/perdure${EXTRAS:+[$EXTRAS]}" \
    && ln -s /opt/perdure/bin/perdure /usr/local/bin/perdure \
    && rm -rf /tmp/perdure \
    && useradd --create-home --uid 1000 perdure \
    && install -d -o perdure -g perdure /home/perdure/workspace

USER perdure
WORKDIR /home/perdure/workspace

# A worker touches this file for as long as it reaches both Postgres and Temporal.
ENV PERDURE_ALIVE_FILE=/tmp/perdure-alive
HEALTHCHECK --interval=5s --start-period=60s CMD test -n "$(find "$PERDURE_ALIVE_FILE" -mmin -1)"

ENTRYPOINT ["perdure"]
CMD ["worker"]
