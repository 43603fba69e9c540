add_subdirectory(http)
add_subdirectory(hub)
add_subdirectory(keys)

# The program, with the host executor for its GPU.
add_executable(replisome_on_executor)
target_link_libraries(replisome_on_executor PRIVATE replisome_commands replisome_cuda_on_host)

replisome_test(cli_test
  SOURCES bench_test.cpp bundle_test.cpp cuda_test.cpp generate_test.cpp generated.cpp load_test.cpp process.cpp
          prompt_file_test.cpp results_test.cpp scripts_test.cpp serve_test.cpp server.cpp sizing_test.cpp
          verify_test.cpp
  LIBRARIES replisome_formats replisome_engine replisome_cuda_absent fmt::fmt nlohmann_json::nlohmann_json)
add_dependencies(cli_test replisome replisome_on_executor)
target_compile_definitions(cli_test PRIVATE
  REPLISOME_PROGRAM="$<TARGET_FILE:replisome>"
  REPLISOME_ON_EXECUTOR="$<TARGET_FILE:replisome_on_executor>"
  REPLISOME_SOURCE="${PROJECT_SOURCE_DIR}"
  REPLISOME_BUILD="${PROJECT_BINARY_DIR}"
  REPLISOME_CMAKE="${CMAKE_COMMAND}")

add_library(old_driver MODULE old_driver.cpp)
set_target_properties(old_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY old_driver)
if(REPLISOME_CUDA)
  add_dependencies(cli_test old_driver)
  target_compile_definitions(cli_test PRIVATE
    REPLISOME_OLD_DRIVER="$<TARGET_FILE_DIR:old_driver>" REPLISOME_CUDA_HOME="${CUDAToolkit_BIN_DIR}/..")
endif()

replisome_pytest(cli_python)
add_dependencies(cli_python relay_load)
add_subdirectory(analysis)
add_subdirectory(quantize)
