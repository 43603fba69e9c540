#!/usr/bin/env bash
# Gathers what an image needs of a build: FOLDER/files, which goes to /usr/local, and FOLDER/packages, the Debian
# packages of the libraries that it links. CUDA's libraries are among the files.
# usage: deploy/stage.sh BUILD FOLDER
set -euo pipefail
shopt -s inherit_errexit

readonly build=${1:?usage: deploy/stage.sh BUILD FOLDER} folder=${2:?usage: deploy/stage.sh BUILD FOLDER}
readonly files=$folder/files
readonly module=$files/lib/replisome/cuda.so

fail() {
  echo "stage: $*" >&2
  exit 1
}

# The paths of the libraries that a file names itself. Their packages bring the rest.
libraries_of() {
  local loaded name path
  loaded=$(ldd "$1")
  for name in $(objdump --private-headers "$1" | awk '$1 == "NEEDED" && $2 !~ /^ld-/ { print $2 }'); do
    path=$(sed -n "s|^\s*$name => \(/.*\) (0x.*|\1|p" <<<"$loaded")
    [[ -n $path ]] || fail "$1 needs $name, which this machine lacks"
    echo "$path"
  done
}

# dpkg knows a library under /lib or under /usr/lib, which are one folder.
package_of() {
  dpkg-query --search "*${1#/usr}" | sed -n '1s/:.*//p' || fail "no Debian package has $1"
}

cmake --install "$build" --prefix "$files" --component Unspecified --strip >&2
install -D --mode=644 "$(dirname "$0")/../LICENSE" "$files/share/doc/replisome/LICENSE"

libraries=$(libraries_of "$files/bin/replisome")
[[ ! -f $module ]] || libraries+=$'\n'$(libraries_of "$module")
while read -r library; do
  case ${library##*/} in
    libcublasLt.*) cp --dereference "$library" "${module%/*}" ;;
    # cuFFT opens the second one at run time.
    libcufft.*) cp --dereference "$library" "${library%/*}"/libnvJitLink.so.?? "${module%/*}" ;;
    *) package_of "$library" ;;
  esac
done <<<"$libraries" | sort --unique >"$folder/packages"

# A split opens NCCL at run time, from the module's search path.
[[ -f $module ]] || exit 0
for place in $(objdump --private-headers "$module" | awk '$1 ~ /^R(UN)?PATH$/ { gsub(":", " ", $2); print $2 }'); do
  [[ ! -f $place/libnccl.so.2 ]] || cp --dereference "$place/libnccl.so.2" "${module%/*}"
done
