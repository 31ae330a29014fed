# A cluster on one machine, with its data in any S3 bucket. docs/install.md says how to start it.
name: uptake

x-node: &node
  image: uptake
  pull_policy: never
  restart: unless-stopped
  # A node gives its requests 10 seconds to finish.
  stop_grace_period: 15s
  # For a store that runs on this machine.
  extra_hosts: ["host.docker.internal:host-gateway"]
  # UPTAKE_DATA, UPTAKE_CLUSTER_SECRET, and the AWS_ variables that reach the bucket.
  env_file: .env
  environment:
    UPTAKE_DATA: ${UPTAKE_DATA:?set it to s3://BUCKET/PREFIX}
    UPTAKE_CONFIG: /etc/uptake/cluster.toml
    UPTAKE_CLUSTER_SECRET: ${UPTAKE_CLUSTER_SECRET:?set it to 16 characters or more}
  volumes:
    - ./cluster.toml:/etc/uptake/cluster.toml:ro

x-collector: &collector
  <<: *node
  command: serve --role collector --require-auth --otlp-grpc 0.0.0.0:4317 --otlp-http 0.0.0.0:4318

x-worker: &worker
  <<: *node
  command: serve --role worker --worker 0.0.0.0:4319

services:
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
