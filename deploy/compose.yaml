# A cluster on one machine, with MinIO for its bucket. docs/install.md says how to start it.
name: uptake

x-node: &node
  image: uptake
  pull_policy: never
  restart: unless-stopped
  # A node gives its requests 10 seconds to finish.
  stop_grace_period: 15s
  depends_on:
    minio: { condition: service_healthy }
  environment:
    UPTAKE_DATA: s3://uptake/data
    UPTAKE_CONFIG: /etc/uptake/cluster.toml
    UPTAKE_CLUSTER_SECRET: ${UPTAKE_CLUSTER_SECRET:?set it to 16 characters or more}
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: uptake
    AWS_SECRET_ACCESS_KEY: &password ${MINIO_PASSWORD:?set it to 8 characters or more}
  volumes:
    - ./cluster.toml:/etc/uptake/cluster.toml:ro

x-collector: &collector
  <<: *node
  command: serve --role collector --require-auth --otlp-grpc 0.0.0.0:4317 --otlp-http 0.0.0.0:4318

x-worker: &worker
  <<: *node
  command: serve --role worker --worker 0.0.0.0:4319

services:
  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    # A folder of its disk is a bucket.
    entrypoint: [sh, -c, mkdir -p /data/uptake && exec minio server /data]
    environment:
      MINIO_ROOT_USER: uptake
      MINIO_ROOT_PASSWORD: *password
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30
    volumes:
      - bucket:/data

  collector-1:
    <<: *collector
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
  collector-2:
    <<: *collector
    ports: ["127.0.0.1:5317:4317", "127.0.0.1:5318:4318"]
  refiner:
    <<: *node
    command: serve --role refiner
    deploy: { replicas: 2 }
  web:
    <<: *node
    command: serve --role web --require-auth --web 0.0.0.0:8080
    ports: ["127.0.0.1:8080:8080"]
  worker-1: *worker
  worker-2: *worker

volumes:
  bucket:
