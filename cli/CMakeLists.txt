find_package(CLI11 REQUIRED)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)

add_subdirectory(http)
add_subdirectory(hub)

# What the commands read and write, apart from the program so that tests can link it.
add_library(replisome_formats
  bench_results.cpp
  completion_format.cpp
  drafting_results.cpp
  fasta_prompts.cpp
  generate_plan.cpp
  jsonl_fields.cpp
  jsonl_prompts.cpp
  line_reader.cpp
  load_plan.cpp
  load_results.cpp
  output_file.cpp
  prompt_file.cpp
  sequences_csv.cpp
  status_format.cpp
  text.cpp
  verify_report.cpp)
target_link_libraries(replisome_formats
  PUBLIC replisome_client
  PRIVATE replisome_engine fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json PkgConfig::xxhash)

# All of the program but its CUDA back end, which the tests replace.
add_library(replisome_commands OBJECT
  bench.cpp
  bench_run.cpp
  cluster.cpp
  drafting_run.cpp
  flags.cpp
  generate.cpp
  generate_run.cpp
  gpu_ceilings.cpp
  keygen.cpp
  load_run.cpp
  main.cpp
  model_options.cpp
  pull.cpp
  sampling_options.cpp
  serve.cpp
  serve_options.cpp
  serve_service.cpp
  status.cpp
  verify.cpp)
target_compile_definitions(replisome_commands PRIVATE REPLISOME_VERSION="${PROJECT_VERSION}")
target_link_libraries(replisome_commands PRIVATE
  replisome_formats replisome_http replisome_hub replisome_actors replisome_engine replisome_schemas
  fmt::fmt spdlog::spdlog CLI11::CLI11)

add_executable(replisome)
target_link_libraries(replisome PRIVATE replisome_commands replisome_cuda_on_demand)
add_subdirectory(analysis)
add_subdirectory(quantize)
# The demo model is looked for at ../share/replisome from here.
install(TARGETS replisome DESTINATION bin)
