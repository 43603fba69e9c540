replisome_test(
  kernels_test
  SOURCES attention_test.cpp draft_test.cpp formats_test.cpp host_limits_test.cpp hyena_test.cpp linear_test.cpp
          narrow_linear_test.cpp parts_test.cpp placement_test.cpp quantize_test.cpp sampler_test.cpp
          large_vocabulary_test.cpp shared_collective_test.cpp thread_pool_test.cpp
  LIBRARIES replisome_checks replisome_test_support)
# CUDA's own converters, which need no nvcc, judge the codes.
find_path(cuda_headers cuda_fp4.h HINTS ${CUDAToolkit_INCLUDE_DIRS} PATHS /usr/local/cuda/include
          ${PROJECT_SOURCE_DIR}/build-cuda/toolkit/include NO_CACHE)
if(cuda_headers)
  target_include_directories(kernels_test SYSTEM PRIVATE ${cuda_headers})
endif()

add_test(NAME InstructionSets.ShareNoCode
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:replisome_isas>" -P
                 ${CMAKE_CURRENT_SOURCE_DIR}/isas_share_no_code.cmake)
