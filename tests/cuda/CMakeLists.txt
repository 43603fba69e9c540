add_subdirectory(executor)

# These run under the host executor and, from the bundle, on a GPU.
file(GLOB kernel_tests CONFIGURE_DEPENDS kernels/*.cpp)
add_library(cuda_kernel_tests OBJECT ${kernel_tests})
target_link_libraries(cuda_kernel_tests PUBLIC replisome_checks replisome_test_support GTest::gmock fmt::fmt)
add_library(cuda_engine_tests OBJECT engine/formats_test.cpp engine/generation_test.cpp engine/graphs_test.cpp
                                     engine/handoff_test.cpp engine/reading_test.cpp engine/reference_test.cpp
                                     engine/speculation_test.cpp engine/split_test.cpp main.cpp)
target_link_libraries(cuda_engine_tests PUBLIC engine_test_support GTest::gmock fmt::fmt)

file(GLOB executor_only CONFIGURE_DEPENDS executor_only/*.cpp)
replisome_test(executor_kernels_test SOURCES ${executor_only} LIBRARIES cuda_kernel_tests replisome_cuda_on_host)
replisome_test(executor_engine_test SOURCES engine/executor_only_test.cpp engine/split_steps_test.cpp
               LIBRARIES cuda_engine_tests replisome_cuda_on_host)

if(REPLISOME_CUDA)
  add_executable(gpu_test)
  target_link_libraries(gpu_test PRIVATE cuda_kernel_tests cuda_engine_tests replisome_cuda)
endif()
