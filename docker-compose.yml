name: foldry

x-foldry: &foldry
  build: .
  restart: unless-stopped
  stop_grace_period: 130s # Longer than a worker drains.
  environment: &settings
    FOLDRY_REDIS_URL: redis://redis:6379
    FOLDRY_LOG_FORMAT: ${FOLDRY_LOG_FORMAT:-json}
    FOLDRY_MAX_QUEUE: ${FOLDRY_MAX_QUEUE:-}
    FOLDRY_MAX_UPLOAD: ${FOLDRY_MAX_UPLOAD:-}
    FOLDRY_JOB_SECONDS: ${FOLDRY_JOB_SECONDS:-}
    FOLDRY_JOB_MEMORY: ${FOLDRY_JOB_MEMORY:-}
    FOLDRY_KEEP_HOURS: ${FOLDRY_KEEP_HOURS:-}
  volumes:
    - jobs:/data
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy

services:
  api:
    <<: *foldry
    command: [serve, --host, 0.0.0.0, --no-worker]
    environment:
      <<: *settings
      # The API does not start without them.
      FOLDRY_API_KEYS: ${FOLDRY_API_KEYS:-}
    ports:
      - ${FOLDRY_ADDRESS:-127.0.0.1}:${FOLDRY_PORT:-8000}:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/healthz")
      interval: 30s
      start_period: 15s

  worker:
    <<: *foldry
    command: [worker]

  worker-cuda:
    <<: *foldry
    profiles: [cuda]
    build:
      context: .
      dockerfile: Dockerfile.cuda
    command: [worker, --device, cuda]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --appendfsync, always]
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

volumes:
  jobs:
  redis:
