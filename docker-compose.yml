# hubtune on one GPU host. docs/deployment.md says what goes in .env.
name: hubtune

x-services: &services
  HUBTUNE_DATABASE_URL: postgresql://hubtune:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/hubtune
  HUBTUNE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379
  HUBTUNE_ARTIFACT_URL: ${HUBTUNE_ARTIFACT_URL:-/var/lib/hubtune-artifacts}
  HUBTUNE_LOG_FORMAT: json

x-program: &program
  # Any other setting, and the credentials of hubs and buckets.
  env_file: [{path: hubtune.env, required: false}]
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # It rotates its files.

x-after-migration: &after-migration
  migrate: {condition: service_completed_successfully}
  redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:17.6-bookworm
    user: postgres
    # Each API and each worker keeps up to 30 connections.
    command: [postgres, -c, max_connections=500]
    environment:
      POSTGRES_USER: hubtune
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [database:/var/lib/postgresql/data]
    shm_size: 256mb
    healthcheck:
      # Over TCP: while it initialises, PostgreSQL already answers on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hubtune]
      interval: 5s
      retries: 20
    restart: unless-stopped

  redis:
    image: redis:7.4.6-bookworm
    user: redis
    # The database is the only truth, so the broker keeps nothing on disk.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      retries: 20
    restart: unless-stopped

  migrate:
    <<: *program
    build: {context: ., target: api}
    command: [hubtune, db, upgrade]
    environment: *services
    volumes: [artifacts:/var/lib/hubtune-artifacts]  # A migration may read the stored files.
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *program
    build: {context: ., target: api}
    command: [hubtune, api, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *services
      HUBTUNE_TOKEN: ${HUBTUNE_TOKEN:?set it in .env}
    ports: ["${HUBTUNE_LISTEN:-127.0.0.1:8000}:8000"]
    volumes: [artifacts:/var/lib/hubtune-artifacts]
    depends_on: *after-migration
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz?ready=true')
      interval: 10s
      retries: 6
    restart: unless-stopped

  worker:
    <<: *program
    build: {context: ., target: worker}
    command: [hubtune, worker, --name, "${HUBTUNE_WORKER_NAME:-worker}"]
    environment:
      <<: *services
      HUBTUNE_DATA_ROOTS: ${HUBTUNE_DATA_ROOTS:-/data}
    volumes:
      - artifacts:/var/lib/hubtune-artifacts
      - worker-home:/var/lib/hubtune
      - ${HUBTUNE_DATA:?set it in .env}:/data:ro
    depends_on: *after-migration
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    healthcheck:  # The worker touches this file at each heartbeat that reaches the database.
      test: [CMD-SHELL, "find $$HUBTUNE_HOME/workers/*/heartbeat -mmin -1 | grep -q ."]
      interval: 15s
      start_period: 30s
    shm_size: 2gb  # NCCL passes gradients through shared memory.
    ulimits: {memlock: -1}  # And pins it.
    stop_grace_period: 250s  # Time to checkpoint, and to upload that.
    restart: unless-stopped

volumes:
  artifacts:
  database:
  worker-home:
