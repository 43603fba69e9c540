set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Only the kernels gain from -O3, and they ask for it.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Most sources are short, and spend their time in the same headers.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target's sources in batches")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16 CACHE STRING "Sources in such a batch; 0 for all")
# GCC takes a batched source for a header, in which a member of a file-local type would be a mistake.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

# A compiler that fuses a multiply and an add in one loop and not in its twin would break bit-equality.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off>")
include_directories(${PROJECT_SOURCE_DIR})
