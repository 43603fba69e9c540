# Fronts set-up and the CMake presets. See docs/development.md.
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 60
PREFIX ?= /usr/local

.PHONY: build install package bundle cuda-toolkit demo test test-full fuzz lint format
.NOTPARALLEL:

# A new build folder starts without the tests, so that the program needs none of their packages.
build:
	@tools/setup.sh build
	@test -f build/build.ninja || cmake --preset default -DBUILD_TESTING=OFF $(CMAKE_FLAGS)
	@$(if $(CMAKE_FLAGS),cmake -B build $(CMAKE_FLAGS))
	cmake --build --preset default -j $(JOBS) --target replisome

# Both write CMake's list of installed files, which `sudo make install` leaves as root's.
# Both make folders under the umask, and every user must be able to enter them.
install: build
	@rm -f build/install_manifest.txt
	umask 022 && cmake --install build --prefix "$(PREFIX)"

package: build
	@tools/setup.sh package
	@rm -f build/install_manifest.txt
	umask 022 && cpack --config build/CPackConfig.cmake

# An existing build folder looks for the toolkit again.
cuda-toolkit:
	@tools/setup.sh build
	@tools/cuda_toolkit.sh
	@test ! -f build/CMakeCache.txt || touch build/CMakeCache.txt

bundle: cuda-toolkit
	@tools/setup.sh test bundle
	cmake --preset default -DREPLISOME_CUDA=ON $(CMAKE_FLAGS)
	cmake --build --preset default -j $(JOBS) --target replisome gpu_test
	@tools/bundle/make.sh build build/bundle

demo: build
	@tools/setup.sh demo
	@tools/demo.sh

# CTest does not say why it skips a test, so deploy_tools.sh does, with the status 3.
test:
	@tools/setup.sh build demo test bundle
	cmake --preset default $(CMAKE_FLAGS)
	cmake --build --preset default -j $(JOBS)
	@tools/deploy_tools.sh || test $$? = 3
	ctest --preset default -j $(JOBS)

test-full: test fuzz
	@tools/setup.sh package
	ctest --preset slow -j $(JOBS)
	cmake --preset sanitize
	cmake --build --preset sanitize -j $(JOBS)
	ctest --preset sanitize -j $(JOBS)

fuzz:
	@tools/setup.sh build fuzz
	cmake --preset fuzz -DREPLISOME_FUZZ_SECONDS=$(FUZZ_SECONDS)
	cmake --build --preset fuzz -j $(JOBS)
	ctest --preset fuzz -j $(JOBS)

lint:
	@tools/setup.sh build test lint
	JOBS=$(JOBS) tools/lint.sh

format:
	@tools/setup.sh lint
	tools/lint.sh --format
