# GPUs for each worker: docker compose -f deploy/compose.yaml -f deploy/compose.cuda.yaml up --build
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
      - --tensor-parallel=${REPLISOME_PREFILL_RANKS:-1}
    environment: {CUDA_DEVICE_ORDER: PCI_BUS_ID, CUDA_VISIBLE_DEVICES: "${REPLISOME_PREFILL_GPU:-0}"}
    shm_size: &shared-memory 1gb  # for NCCL
    # A variable cannot fill a list of device_ids, so each worker sees all GPUs, and CUDA leaves it its own.
    deploy: &all-gpus
      resources:
        reservations:
          devices: [{driver: nvidia, capabilities: [gpu], count: all}]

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
      - --tensor-parallel=${REPLISOME_DECODE_RANKS:-1}
    environment: {CUDA_DEVICE_ORDER: PCI_BUS_ID, CUDA_VISIBLE_DEVICES: "${REPLISOME_DECODE_GPU:-1}"}
    shm_size: *shared-memory
    deploy: *all-gpus
