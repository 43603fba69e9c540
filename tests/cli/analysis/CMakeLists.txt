replisome_test(analysis_test
  SOURCES fasta_test.cpp resume_test.cpp score_test.cpp support.cpp variants_test.cpp ../process.cpp ../server.cpp
  LIBRARIES nlohmann_json::nlohmann_json)
# These tests only wait for other processes.
target_compile_options(analysis_test PRIVATE -O0)
add_dependencies(analysis_test replisome)
target_compile_definitions(analysis_test PRIVATE
  REPLISOME_PROGRAM="$<TARGET_FILE:replisome>"
  REPLISOME_ON_EXECUTOR="$<TARGET_FILE_DIR:replisome_on_executor>/replisome_on_executor"
  REPLISOME_SOURCE="${PROJECT_SOURCE_DIR}")

replisome_pytest(analysis_python)
