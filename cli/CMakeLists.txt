find_package(CLI11 REQUIRED)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)

# Debian's libhts-dev conflicts with the flavour of libcurl's headers that other packages need, so where the system
# has the library alone, its headers are unpacked in the build folder.
set(unpacked ${PROJECT_BINARY_DIR}/htslib)
find_library(HTSLIB_LIBRARY NAMES hts libhts.so.3 REQUIRED)
find_path(HTSLIB_HEADERS htslib/bgzf.h PATHS ${unpacked})
if(NOT EXISTS ${HTSLIB_HEADERS}/htslib/bgzf.h)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/htslib_headers.sh ${unpacked} COMMAND_ERROR_IS_FATAL ANY)
  set(HTSLIB_HEADERS ${unpacked} CACHE PATH "The folder that holds htslib/bgzf.h" FORCE)
endif()

add_subdirectory(http)
add_subdirectory(hub)

# What the commands read and write, apart from the program so that tests can link it.
add_library(replisome_formats
  bench/bench_results.cpp
  bench/drafting_results.cpp
  bench/load_plan.cpp
  bench/load_results.cpp
  io/bases.cpp
  io/fasta_reader.cpp
  io/file.cpp
  io/input_file.cpp
  io/line_reader.cpp
  io/output_file.cpp
  io/text.cpp
  prompts/completion_format.cpp
  prompts/fasta_prompts.cpp
  prompts/generate_plan.cpp
  prompts/jsonl_fields.cpp
  prompts/jsonl_prompts.cpp
  prompts/prompt_file.cpp
  status/status_format.cpp
  verify/sequences_csv.cpp
  verify/verify_report.cpp)
target_include_directories(replisome_formats SYSTEM PRIVATE ${HTSLIB_HEADERS})
target_link_libraries(replisome_formats
  PUBLIC replisome_client
  PRIVATE replisome_engine ${HTSLIB_LIBRARY} fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json PkgConfig::xxhash)

# All of the program but its CUDA back end, which the tests replace.
add_library(replisome_commands OBJECT
  bench/bench.cpp
  bench/bench_run.cpp
  bench/drafting_run.cpp
  bench/gpu_ceilings.cpp
  bench/load_run.cpp
  generate/generate.cpp
  generate/generate_run.cpp
  keygen.cpp
  main.cpp
  options/cluster.cpp
  options/flags.cpp
  options/model_options.cpp
  options/sampling_options.cpp
  pull.cpp
  serve/serve.cpp
  serve/serve_options.cpp
  serve/serve_service.cpp
  status/status.cpp
  verify/verify.cpp)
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
