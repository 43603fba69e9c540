# A program that links replisome_cuda_on_demand loads the back end from ../lib/replisome, built or installed.
# These two exist without the toolkit too, so that lint sees them.
add_library(replisome_cuda_entry OBJECT EXCLUDE_FROM_ALL module.cpp)
add_library(replisome_cuda_loader OBJECT EXCLUDE_FROM_ALL loader.cpp)
target_link_libraries(replisome_cuda_loader PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
if(NOT REPLISOME_CUDA)
  add_library(replisome_cuda_on_demand ALIAS replisome_cuda_absent)
  return()
endif()

add_library(replisome_cuda_module MODULE)
set_target_properties(replisome_cuda replisome_cuda_entry PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(replisome_cuda_module PRIVATE replisome_cuda replisome_cuda_entry)
target_link_options(replisome_cuda_module PRIVATE
  LINKER:--no-undefined LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
cmake_path(GET CUDA_cublasLt_LIBRARY PARENT_PATH cublas_folder)
cmake_path(GET CUDA_cufft_LIBRARY PARENT_PATH cufft_folder)
set_target_properties(replisome_cuda_module PROPERTIES
  PREFIX ""
  OUTPUT_NAME cuda
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/replisome
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "${cublas_folder};${cufft_folder};${nccl_folder}")
install(TARGETS replisome_cuda_module DESTINATION lib/replisome)

# Unlike an object library, this makes a program that links it wait for the module.
add_library(replisome_cuda_on_demand INTERFACE)
target_link_libraries(replisome_cuda_on_demand INTERFACE replisome_cuda_loader $<TARGET_OBJECTS:replisome_cuda_loader>)
add_dependencies(replisome_cuda_on_demand replisome_cuda_module)
