# The worker's image. Build it from the repository's root: docker build -f infra/Dockerfile .
FROM python:3.12-slim

# What the agent's local commands, and SSH backends, most often need.
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl git openssh-client procps ripgrep \
    && rm -rf /var/lib/apt/lists/*

# Comma-separated, such as modal,daytona.
ARG EXTRAS=
COPY . /tmp/perdure
RUN pip install --no-cache-dir -c /tmp/perdure/constraints.txt "/tmp/perdure${EXTRAS:+[$EXTRAS]}" \
    && rm -rf /tmp/perdure \
    && useradd --create-home --uid 1000 perdure \
    && install -d -o perdure -g perdure /home/perdure/workspace

USER perdure
WORKDIR /home/perdure/workspace
ENTRYPOINT ["perdure"]
CMD ["worker"]
