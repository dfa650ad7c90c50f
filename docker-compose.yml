# Postgres, Temporal with its UI, and workers. docs/deployment.md has the steps.
x-perdure: &perdure
  image: ${PERDURE_IMAGE:-perdure:local}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:18}
    restart: unless-stopped
    environment:
      POSTGRES_USER: perdure
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env, beside docker-compose.yml}
    # Statements and their parameters hold what users said.
    command: [postgres, -c, log_min_error_statement=panic, -c, log_error_verbosity=terse, -c, max_connections=300]
    shm_size: 256m
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=perdure]
      interval: 3s
      retries: 40

  temporal:
    image: ${TEMPORAL_IMAGE:-temporalio/temporal:1.7.0}
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --log-level=error
      - --db-filename=/home/temporal/temporal.db
      - --sqlite-pragma=journal_mode=WAL
      - --sqlite-pragma=synchronous=NORMAL
      - --dynamic-config-value=system.enableActivityEagerExecution=true
      - --dynamic-config-value=history.transferProcessorMaxPollRPS=1000
      - --dynamic-config-value=frontend.enableServerVersionCheck=false
    environment:
      TEMPORAL_VERSION_CHECK_DISABLED: "true"
    ports:
      - 127.0.0.1:${TEMPORAL_PORT:-7233}:7233
      - 127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8233
    volumes:
      - temporal:/home/temporal
    healthcheck:
      test: [CMD, temporal, operator, cluster, health, --address=127.0.0.1:7233]
      interval: 5s
      retries: 30

  # The workers share this container's table of processes, and one home. So they act as one host: each can follow
  # and stop a local command that another started.
  processes:
    <<: *perdure
    build:
      context: .
      dockerfile: infra/Dockerfile
      args:
        BASE: ${PERDURE_BASE_IMAGE:-python:3.12-slim}
        EXTRAS: ${PERDURE_EXTRAS:-}
    entrypoint: [sh, -c, "trap exit TERM; while :; do sleep 86400 & wait; done"]
    network_mode: none
    healthcheck: { disable: true }  # the image's is a worker's

  worker:
    <<: *perdure
    command: [worker, --drain, "30"]
    stop_grace_period: 45s
    pid: service:processes
    deploy:
      replicas: ${PERDURE_WORKERS:-2}
    environment: &stack
      PERDURE_HOST: compose
      PERDURE_DATABASE_URL: postgresql://perdure@postgres/perdure
      PGPASSWORD: ${POSTGRES_PASSWORD}
      PERDURE_TEMPORAL_ADDRESS: temporal:7233
      PERDURE_TEMPORAL_IS_OURS: "yes"  # so the workers set how long it keeps histories
    volumes:
      - home:/home/perdure
    depends_on:
      postgres: { condition: service_healthy }
      temporal: { condition: service_healthy }
      processes: { condition: service_started }

  # Started with --profile gateway. It reaches a worker through the control socket in the shared home.
  gateway:
    <<: *perdure
    profiles: [gateway]
    command: [gateway]
    pid: service:processes
    environment: *stack
    healthcheck: { disable: true }
    volumes:
      - home:/home/perdure
    depends_on:
      worker: { condition: service_healthy }

volumes:
  postgres:
  temporal:
  home:
