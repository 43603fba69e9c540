#!/usr/bin/env bash
# Installs the parts of CUDA that the build needs in build-cuda/, from NVIDIA's Python packages, unless the machine has
# a toolkit that will do. It needs no root, and installs no driver.
set -euo pipefail
cd -P "$(dirname "$0")/.."

readonly folder=build-cuda
readonly packages=(
  nvidia-cublas==13.1.0.3 nvidia-cuda-cccl==13.0.85 nvidia-cuda-crt==13.0.88 nvidia-cuda-nvcc==13.0.88
  nvidia-cuda-runtime==13.0.96 nvidia-cufft==12.0.0.61 nvidia-nvjitlink==13.0.88 nvidia-nvvm==13.0.88
)
readonly nccl=nvidia-nccl-cu13==2.28.9

# unpack ENVIRONMENT PACKAGE...
unpack() {
  tools/setup.sh cuda-toolkit
  echo "cuda-toolkit: installing ${*:2}" >&2
  python3 -m venv --clear "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --no-deps --only-binary=:all: "${@:2}"
  echo "${*:2}" >"$1/pins"
}

install_toolkit() {
  if [[ -d $folder/toolkit ]]; then
    [[ $(cat "$folder/pins") != "${packages[*]}" ]] || return 0
  elif cmake -P cmake/Nvcc.cmake 2>/dev/null; then
    return 0
  fi
  unpack "$folder" "${packages[@]}"

  # The packages lack the names that nvcc and the linker look for.
  local library unpacked=("$folder"/lib/python*/site-packages/nvidia/cu13)
  ln -s lib "${unpacked[0]}/lib64"
  for library in "${unpacked[0]}"/lib/lib{cudart,cublasLt,cufft}.so.*; do
    ln -s "${library##*/}" "${library%.so.*}.so"
  done
  # Last, so that an interrupted installation is never found.
  mv "${unpacked[0]}" "$folder/toolkit"
}

# NVIDIA's installers leave it out of the toolkit.
install_nccl() {
  if [[ -d $folder/nccl ]]; then
    [[ $(cat "$folder/nccl-venv/pins") != "$nccl" ]] || return 0
    rm -r "$folder/nccl"
  elif cmake -P cmake/Nccl.cmake >/dev/null 2>&1; then
    return 0
  fi
  unpack "$folder/nccl-venv" "$nccl"
  mv "$folder"/nccl-venv/lib/python*/site-packages/nvidia/nccl "$folder/nccl"
}

install_toolkit
install_nccl
