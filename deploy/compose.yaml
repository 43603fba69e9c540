# A cluster on one machine's CPU: docker compose -f deploy/compose.yaml up --build. See docs/deploy.md.
name: replisome

x-container: &container
  image: replisome:0.1.0-cpu
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *container
  restart: unless-stopped
  # --drain-timeout, and ten seconds to exit.
  stop_grace_period: 70s
  depends_on:
    keys: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8000/v1/health/ready"]
    interval: 5s
    start_period: 1h

# A worker advertises its container's host name, which Docker's DNS resolves.
x-worker: &worker
  <<: *server
  volumes: ["keys:/keys:ro", "models:/cache"]
  environment: [HF_ENDPOINT, HF_TOKEN]

services:
  # Draws the keys that the volume lacks.
  keys:
    <<: *container
    build: {context: .., dockerfile: deploy/Dockerfile.cpu}
    network_mode: none
    volumes: ["keys:/keys"]
    working_dir: /keys
    entrypoint: [sh, -ec]
    command:
      - |
        umask 077
        test -e cluster.key || replisome keygen --output-file cluster.key
        test -e client.key || replisome keygen --from cluster.key --output-file client.key
        test -s api.key || od -An -vtx1 -N32 /dev/urandom | tr -d ' \n' >api.key

  coordinator:
    <<: *server
    volumes: ["keys:/keys:ro"]
    ports:
      - ${REPLISOME_HOST:-127.0.0.1}:7410:7410
      - ${REPLISOME_HOST:-127.0.0.1}:8000:8000
    command:
      - serve
      - --role=coordinator
      - --listen=0.0.0.0:7410
      - --http=0.0.0.0:8000
      - --key-file=/keys/cluster.key
      - --api-key-file=/keys/api.key
      - --drain-timeout=60

  prefill:
    <<: *worker
    command:
      - serve
      - --role=prefill
      - --listen=0.0.0.0:7411
      - --http=0.0.0.0:8000
      - --coordinator=coordinator:7410
      - --key-file=/keys/cluster.key
      - --drain-timeout=60
      - --model=${REPLISOME_MODEL:-demo}
      - --draft=${REPLISOME_DRAFT:-none}
      - --threads=${REPLISOME_THREADS:-1}

  decode:
    <<: *worker
    command:
      - serve
      - --role=decode
      - --listen=0.0.0.0:7411
      - --http=0.0.0.0:8000
      - --coordinator=coordinator:7410
      - --key-file=/keys/cluster.key
      - --drain-timeout=60
      - --model=${REPLISOME_MODEL:-demo}
      - --draft=${REPLISOME_DRAFT:-none}
      - --threads=${REPLISOME_THREADS:-1}

volumes:
  keys:
  models:
