#!/usr/bin/env bash
# Gathers what a machine with a GPU needs to test and time a build. It replaces an earlier bundle.
# usage: tools/bundle/make.sh BUILD_FOLDER BUNDLE_FOLDER
set -euo pipefail

readonly limit_bytes=$((40 << 20))
# Another system has these in versions as new as ours, or else they come with CUDA.
readonly not_carried='^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|cublasLt|cufft))\.so'

fail() {
  echo "bundle: $*" >&2
  exit 1
}

(($# == 2)) || fail "usage: $0 BUILD_FOLDER BUNDLE_FOLDER"
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$1
bundle=$2
program=$build/bin/replisome
module=$build/lib/replisome/cuda.so
gpu_test=$build/tests/gpu_test
for file in "$program" "$module" "$gpu_test"; do [[ -f $file ]] || fail "$file is missing; run make bundle"; done
[[ ! -e $bundle || (-f $bundle/run.sh && -f $bundle/contents.tar.gz) ]] || fail "$bundle exists and is no bundle"

rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib/replisome,share/replisome,tests/fixtures}
cp "$root/tools/bundle/run.sh" "$root/LICENSE" "$bundle"
cp -r "$root"/models/{demo,demo-head} "$bundle/share/replisome"
install --strip "$program" "$bundle/bin"
install --strip "$module" "$bundle/lib/replisome"
install --strip "$gpu_test" "$bundle/tests"
ldd "$program" "$module" "$gpu_test" | awk '$2 == "=>" {print $1, $3}' | sort -u | while read -r name file; do
  [[ $name =~ $not_carried ]] || cp "$file" "$bundle/lib/replisome/$name"
done
# Unlike a RUNPATH, an RPATH also serves the libraries' own needs, and comes before LD_LIBRARY_PATH.
# shellcheck disable=SC2016
patchelf --force-rpath --set-rpath '$ORIGIN/../lib/replisome' "$bundle/bin/replisome" "$bundle/tests/gpu_test"
patchelf --remove-rpath "$bundle/lib/replisome/cuda.so"

# Only packed does it fit the limit. One fixture's model is the demo's.
cp -r "$root"/tests/fixtures/* "$bundle/tests/fixtures"
ln -sf ../../../share/replisome/demo/{config.yml,model.pt} "$bundle/tests/fixtures/tiny-ecoli"
tar --create --gzip --file "$bundle/contents.tar.gz" --directory "$bundle" --owner 0 --group 0 --remove-files \
  bin lib share tests

bytes=$(du --summarize --bytes "$bundle" | cut -f 1)
((bytes < limit_bytes)) || fail "$bundle has $bytes bytes, and the limit is $limit_bytes"
echo "bundle: $bundle has $((bytes >> 10)) KiB. On a machine with a GPU: ./run.sh LOG_FOLDER"
