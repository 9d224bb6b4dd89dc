# hubtune on one GPU host. Put these in a file named .env beside this one:
#   HUBTUNE_TOKEN, POSTGRES_PASSWORD, REDIS_PASSWORD   each from `openssl rand -hex 24`
#   HUBTUNE_DATA                                       the folder that holds your data sets
name: hubtune

x-services: &services
  HUBTUNE_DATABASE_URL: postgresql://hubtune:${POSTGRES_PASSWORD:?set it in .env}@postgres/hubtune
  HUBTUNE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis
  HUBTUNE_ARTIFACT_URL: /var/lib/hubtune-artifacts

x-after-migration: &after-migration
  migrate: {condition: service_completed_successfully}
  redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:17-bookworm
    environment:
      POSTGRES_USER: hubtune
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP: while it initialises, PostgreSQL already answers on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hubtune]
      interval: 5s
      retries: 20
    restart: unless-stopped

  redis:
    image: redis:7.4-bookworm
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
    build: {context: ., target: api}
    command: [hubtune, db, upgrade]
    environment: *services
    depends_on:
      postgres: {condition: service_healthy}

  api:
    build: {context: ., target: api}
    environment:
      <<: *services
      HUBTUNE_TOKEN: ${HUBTUNE_TOKEN:?set it in .env}
    ports: ["${HUBTUNE_LISTEN:-127.0.0.1:8000}:8000"]
    volumes: [artifacts:/var/lib/hubtune-artifacts]
    depends_on: *after-migration
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      retries: 6
    init: true
    restart: unless-stopped

  worker:
    build: {context: ., target: worker}
    hostname: worker  # Its name, which must outlast the container.
    environment:
      <<: *services
      HUBTUNE_DATA_ROOTS: /data
      HUBTUNE_ALLOW_HOSTS: ${HUBTUNE_ALLOW_HOSTS:-}
      HF_TOKEN: ${HF_TOKEN:-}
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
      test: [CMD-SHELL, "find /var/lib/hubtune/workers/worker/heartbeat -mmin -1 | grep -q ."]
      interval: 15s
      start_period: 30s
    shm_size: 2gb  # NCCL passes gradients through shared memory.
    stop_grace_period: 150s  # Time to checkpoint.
    init: true
    restart: unless-stopped

volumes:
  artifacts:
  database:
  worker-home:
