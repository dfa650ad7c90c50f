# A Temporal server that stores in Postgres, in place of the one that stores in SQLite. Needs Compose 2.24.4 or later:
#   docker compose -f docker-compose.yml -f docker-compose.temporal-postgres.yml up -d
services:
  temporal-schema:
    image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.31.0}
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: perdure
      SQL_PASSWORD: ${POSTGRES_PASSWORD}
    entrypoint:
      - sh
      - -ec
      - |
        for pair in temporal:temporal temporal_visibility:visibility; do
          tool="temporal-sql-tool --db $${pair%:*}"
          schema=/etc/temporal/schema/postgresql/v12/$${pair#*:}/versioned
          $$tool update-schema -d $$schema && continue
          $$tool create-database
          $$tool setup-schema -v 0.0
          $$tool update-schema -d $$schema
        done
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:${TEMPORAL_VERSION:-1.31.0}
    command: !reset null
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: perdure
      POSTGRES_PWD: ${POSTGRES_PASSWORD}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    configs:
      - { source: temporal-dynamic, target: /etc/temporal/dynamic.yaml }
    ports: !override
      - 127.0.0.1:${TEMPORAL_PORT:-7233}:7233
    volumes: !reset []
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      temporal-schema: { condition: service_completed_successfully }

  temporal-namespace:
    image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.31.0}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint:
      - sh
      - -c
      - temporal operator namespace describe -n default || temporal operator namespace create -n default
    restart: on-failure
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    image: temporalio/ui:${TEMPORAL_UI_VERSION:-2.49.1}
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8080
    depends_on:
      temporal: { condition: service_healthy }

configs:
  temporal-dynamic:
    content: |
      system.enableActivityEagerExecution: [{ value: true }]
      frontend.enableServerVersionCheck: [{ value: false }]
