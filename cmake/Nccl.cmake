# Sets `nccl_include` to a folder with the header of NCCL 2.28 or later, which CUDA's toolkit does not always have. Run
# with -P, it fails if there is none.
include(${CMAKE_CURRENT_LIST_DIR}/Nvcc.cmake)

function(check_nccl usable folder)
  file(STRINGS ${folder}/nccl.h version REGEX "^#define NCCL_VERSION_CODE ")
  if(NOT version MATCHES "([0-9]+)" OR CMAKE_MATCH_1 LESS 22800)
    set(${usable} FALSE PARENT_SCOPE)
  endif()
endfunction()

file(REAL_PATH ${nvcc} toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
find_path(nccl_include nccl.h PATHS $ENV{NCCL_ROOT}/include ${repository}/build-cuda/nccl/include ${toolkit}/include
                                    /usr/local/cuda/include /usr/local/include /usr/include
          VALIDATOR check_nccl NO_DEFAULT_PATH NO_CACHE)
if(CMAKE_SCRIPT_MODE_FILE AND NOT nccl_include)
  message(FATAL_ERROR "NCCL 2.28 or later was not found")
endif()
