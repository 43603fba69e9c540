# The CUDA back end's own sources, compiled for the host. Its include folder comes first and so replaces the toolkit's
# headers and the two ptx.h.
file(GLOB executor_sources CONFIGURE_DEPENDS *.cpp)
add_library(replisome_cuda_on_host OBJECT ${REPLISOME_CUDA_SOURCES} ${executor_sources})
set_source_files_properties(${REPLISOME_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
target_include_directories(replisome_cuda_on_host BEFORE PUBLIC include)
# For all code that holds kernels. Fibers' stacks are unknown to AddressSanitizer, and a fault abandons their frames
# with its marks still on them. So local arrays are left to the bounds check.
set(kernel_options -Wno-unknown-pragmas --param=asan-stack=0 -Wno-unused-command-line-argument)
set(device_options ${kernel_options} -g1 -fno-strict-aliasing -fsanitize=address,alignment,bounds
                   -fno-sanitize-recover=all)
target_compile_options(replisome_cuda_on_host PRIVATE ${device_options})
target_link_options(replisome_cuda_on_host PUBLIC -fsanitize=address,alignment,bounds)
# The back end looks NCCL's functions up by name. An empty file name makes dlopen take the program itself.
target_compile_definitions(replisome_cuda_on_host PRIVATE REPLISOME_NCCL_FILE="")
target_link_options(replisome_cuda_on_host PUBLIC LINKER:--export-dynamic-symbol=nccl*)
# Most of the time is spent in these, which check the addresses that kernels give them.
set_source_files_properties(block.cpp fiber.cpp sm90_products.cpp tensor_core.cpp warp_operations.cpp
                            PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
target_link_libraries(replisome_cuda_on_host PUBLIC replisome_kernels PRIVATE fmt::fmt spdlog::spdlog)

file(GLOB self_tests CONFIGURE_DEPENDS self_test/*.cpp)
replisome_test(executor_self_test SOURCES ${self_tests} LIBRARIES replisome_checks replisome_cuda_on_host)
target_compile_definitions(executor_self_test PRIVATE REPLISOME_SOURCES="${PROJECT_SOURCE_DIR}")
target_include_directories(executor_self_test BEFORE PRIVATE include)
target_compile_options(executor_self_test PRIVATE ${kernel_options})
set_source_files_properties(self_test/kernels.cpp PROPERTIES COMPILE_OPTIONS "${device_options}")
