# Goes on top of docker-compose.yml on every host of a fleet. See docs/deployment.md.

x-services: &services
  HUBTUNE_DATABASE_URL: postgresql://hubtune:${POSTGRES_PASSWORD:?set it in .env}@${HUBTUNE_MAIN_ADDRESS:?set it in .env}:5432/hubtune
  HUBTUNE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@${HUBTUNE_MAIN_ADDRESS:?set it in .env}:6379
  HUBTUNE_ARTIFACT_URL: ${HUBTUNE_ARTIFACT_URL:?set it in .env, to a bucket that all hosts reach}

services:
  postgres:
    ports: ["${HUBTUNE_MAIN_ADDRESS:?set it in .env}:5432:5432"]

  redis:
    ports: ["${HUBTUNE_MAIN_ADDRESS:?set it in .env}:6379:6379"]

  worker:
    # NCCL picks ports of its own, and tells its peers the address that it sees.
    network_mode: host
    command: [hubtune, worker, --name, "${HUBTUNE_WORKER_NAME:?set it in .env}"]
    environment:
      <<: *services
      HUBTUNE_WORKER_ADDRESS: ${HUBTUNE_WORKER_ADDRESS:?set it in .env}
      HUBTUNE_WORKER_FIRST_PORT: "29400"
      HUBTUNE_WORKER_LAST_PORT: "29499"
