# toolq on one host. Copy .env.example to .env, fill it in, and run: docker compose up --build --wait
# More workers: docker compose up --detach --scale worker=4

x-toolq: &toolq
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: ${TOOLQ_SHUTDOWN_SECONDS:-60}s10s  # Compose adds the two up
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-addresses:
  - &database TOOLQ_DATABASE_URL=postgresql://toolq@postgres:5432/toolq
  - &broker TOOLQ_BROKER_URL=redis://redis:6379/0
  # The passwords are apart from the URLs, so that they may hold any character.
  - &database-password PGPASSWORD=${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env (see .env.example)}
  - &broker-password TOOLQ_BROKER_PASSWORD=${REDIS_PASSWORD:?set REDIS_PASSWORD in .env (see .env.example)}

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: toolq
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env (see .env.example)}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *probe
      # Over TCP, since the server that first sets up the database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, toolq]

  redis:
    image: redis:7
    restart: unless-stopped
    command:
      - redis-server
      - --port
      - "6379"
      - --requirepass
      - ${REDIS_PASSWORD:?set REDIS_PASSWORD in .env (see .env.example)}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set REDIS_PASSWORD in .env (see .env.example)}
    volumes:
      - redis:/data
    healthcheck:
      <<: *probe
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  migrate:
    <<: *toolq
    command: [toolq, migrate, --drain]
    restart: "no"
    environment: [*database, *database-password, TOOLQ_LEASE_SECONDS, TOOLQ_SHUTDOWN_SECONDS]
    depends_on:
      postgres:
        condition: service_healthy

  orchestrator:
    <<: *toolq
    command: [toolq, orchestrator, --host, 0.0.0.0, --port, "8000"]
    env_file:
      - {path: .env, required: false}
      - {path: models.env, required: false}  # the keys that TOOLQ_MODELS_FILE names
    volumes:
      - type: bind
        source: ${TOOLQ_MODELS_FILE:-/dev/null}
        target: /etc/toolq/models.toml
        read_only: true
    environment:
      - *database
      - *database-password
      - *broker
      - *broker-password
      - TOOLQ_API_KEYS=${TOOLQ_API_KEYS:?set TOOLQ_API_KEYS in .env, as tenant:key (see .env.example)}
      - TOOLQ_FLOWER_URL=http://127.0.0.1:${COMPOSE_FLOWER_PORT:-5555}
      - TOOLQ_MODELS_FILE=${TOOLQ_MODELS_FILE:+/etc/toolq/models.toml}
      # Each of these is passed on from the shell or .env only if it has a value there. Named outright, an
      # empty one would hide the value in models.env.
      - ${OPENAI_API_KEY:+OPENAI}_API_KEY
      - ${OPENAI_BASE_URL:+OPENAI}_BASE_URL
      - ${TOOLQ_MODEL:+TOOLQ}_MODEL
      - ${TOOLQ_WEBHOOK_URL:+TOOLQ}_WEBHOOK_URL
      - ${TOOLQ_WEBHOOK_SECRET:+TOOLQ}_WEBHOOK_SECRET
    extra_hosts: ["host.docker.internal:host-gateway"]  # for a model that runs on the host
    ports: ["127.0.0.1:${COMPOSE_API_PORT:-8000}:8000"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *toolq
    command: toolq worker --port 8001 ${COMPOSE_TOOLS:-toolq.workers.examples}
    working_dir: /tools
    volumes:
      - type: bind
        source: ${COMPOSE_TOOLS_FOLDER:-./tools}
        target: /tools
        read_only: true
        bind: {create_host_path: false}  # Docker would make a missing folder, owned by root
    # Workers get only these, from .env or the shell. The tools' own variables go in tools/.env.
    environment:
      - *database
      - *database-password
      - *broker
      - *broker-password
      - TOOLQ_LEASE_SECONDS
      - TOOLQ_SHUTDOWN_SECONDS
      - TOOLQ_MAX_FILE_BYTES
      - TOOLQ_MAX_RESULT_BYTES
      - TOOLQ_LOG_FORMAT
      - TOOLQ_LOG_LEVEL
      - OTEL_SDK_DISABLED
      - OTEL_SERVICE_NAME
      - OTEL_RESOURCE_ATTRIBUTES
      - OTEL_TRACES_EXPORTER
      - OTEL_TRACES_SAMPLER
      - OTEL_TRACES_SAMPLER_ARG
      - OTEL_BSP_SCHEDULE_DELAY
      - OTEL_EXPORTER_OTLP_ENDPOINT
      - OTEL_EXPORTER_OTLP_PROTOCOL
      - OTEL_EXPORTER_OTLP_HEADERS
      - OTEL_EXPORTER_OTLP_TRACES_ENDPOINT
      - OTEL_EXPORTER_OTLP_TRACES_PROTOCOL
      - OTEL_EXPORTER_OTLP_TRACES_HEADERS
      - OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT
    healthcheck:
      <<: *probe
      test: [CMD, python, -P, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8001/healthz')"]

  flower:
    <<: *toolq
    command: [toolq, flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      - *broker
      - *broker-password
      - FLOWER_BASIC_AUTH=${FLOWER_BASIC_AUTH:?set FLOWER_BASIC_AUTH in .env, as user:password (see .env.example)}
    ports: ["127.0.0.1:${COMPOSE_FLOWER_PORT:-5555}:5555"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]

volumes:
  postgres:
  redis:
