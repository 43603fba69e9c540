#!/usr/bin/env bash
# Installs the Debian packages that the named groups still lack. It removes nothing.
# usage: tools/setup.sh [build] [demo] [test] [fuzz] [lint] [bundle] [package] [cuda-toolkit]
set -euo pipefail

declare -A groups=(
  [build]="g++ cmake ninja-build ccache pkgconf libcaf-dev libzmq3-dev cppzmq-dev capnproto libcapnp-dev
           libcpp-httplib-dev libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev libyaml-cpp-dev libzip-dev
           zlib1g-dev libxxhash-dev libkissfft-dev libhts3 libcurl4-openssl-dev libssl-dev libsodium-dev
           prometheus-cpp-dev libpcre2-dev"
  [demo]="curl"
  [test]="bcftools samtools tabix git libgtest-dev libgmock-dev libsimde-dev libnss-wrapper python3-venv ca-certificates"
  [fuzz]="clang-14 libclang-rt-14-dev llvm-14 libgtest-dev libgmock-dev"
  [lint]="clang-format-14 clang-tidy-14 shellcheck git jq python3-venv ca-certificates"
  [bundle]="binutils patchelf"
  [package]="dpkg-dev"
  [cuda-toolkit]="python3-venv ca-certificates"
)

fail() {
  echo "setup: $*" >&2
  exit 1
}

wanted=()
for group in "${@:-build}"; do
  [[ -v groups[$group] ]] || fail "there is no group '$group'; choose from: ${!groups[*]}"
  read -ra packages <<<"${groups[$group]//$'\n'/ }"
  wanted+=("${packages[@]}")
done

[[ -z ${REPLISOME_SKIP_SETUP:-} ]] || exit 0

missing=()
for package in "${wanted[@]}"; do
  state=$(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>/dev/null || true)
  [[ " $state" == *" installed "* ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

if ! grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; then
  fail "packages are installed only on Debian 12. Install this system's equivalents of: ${missing[*]}
Then run make again with REPLISOME_SKIP_SETUP=1."
fi

as_root=()
if ((EUID != 0)); then
  command -v sudo >/dev/null || fail "sudo is missing. As root, run: apt-get install ${missing[*]}"
  as_root=(sudo)
fi

echo "setup: installing ${missing[*]}" >&2
apt_get=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
# An unrelated repository that is down fails the update, yet need not fail the installation.
"${apt_get[@]}" update || echo "setup: going on with the package lists at hand" >&2
"${apt_get[@]}" install --yes --no-remove --no-install-recommends "${missing[@]}"
