# A GPU for each worker: docker compose -f deploy/compose.yaml -f deploy/compose.cuda.yaml up --build
services:
  keys:
    image: &image replisome:0.1.0-cuda
    build: {dockerfile: deploy/Dockerfile.cuda}

  coordinator:
    image: *image

  prefill:
    image: *image
    command:
      - serve
      - --role=prefill
      - --listen=0.0.0.0:7411
      - --http=0.0.0.0:8000
      - --coordinator=coordinator:7410
      - --key-file=/keys/cluster.key
      - --drain-timeout=60
      - --model=${REPLISOME_MODEL:-evo2_7b}
      - --draft=${REPLISOME_DRAFT:-none}
      - --device=cuda
      - --deterministic
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, capabilities: [gpu], device_ids: ["${REPLISOME_PREFILL_GPU:-0}"]}]

  decode:
    image: *image
    command:
      - serve
      - --role=decode
      - --listen=0.0.0.0:7411
      - --http=0.0.0.0:8000
      - --coordinator=coordinator:7410
      - --key-file=/keys/cluster.key
      - --drain-timeout=60
      - --model=${REPLISOME_MODEL:-evo2_7b}
      - --draft=${REPLISOME_DRAFT:-none}
      - --device=cuda
      - --deterministic
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, capabilities: [gpu], device_ids: ["${REPLISOME_DECODE_GPU:-1}"]}]
