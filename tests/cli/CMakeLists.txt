replisome_test(cli_test
  SOURCES bench_test.cpp generate_test.cpp generated.cpp process.cpp prompt_file_test.cpp results_test.cpp scripts_test.cpp
          serve_test.cpp
  LIBRARIES replisome_formats nlohmann_json::nlohmann_json)
add_dependencies(cli_test replisome)
target_compile_definitions(cli_test PRIVATE
  REPLISOME_PROGRAM="$<TARGET_FILE:replisome>"
  REPLISOME_SOURCE="${PROJECT_SOURCE_DIR}"
  REPLISOME_BUILD="${PROJECT_BINARY_DIR}"
  REPLISOME_CMAKE="${CMAKE_COMMAND}")
