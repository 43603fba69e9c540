# Debian's libhts-dev conflicts with the flavour of libcurl's headers that other packages need, so where the system
# has the library alone, its headers are unpacked in the build folder.
set(unpacked ${PROJECT_BINARY_DIR}/htslib)
find_library(HTSLIB_LIBRARY NAMES hts libhts.so.3 REQUIRED)
find_path(HTSLIB_HEADERS htslib/bgzf.h PATHS ${unpacked})
if(NOT EXISTS ${HTSLIB_HEADERS}/htslib/bgzf.h)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/htslib_headers.sh ${unpacked} COMMAND_ERROR_IS_FATAL ANY)
  set(HTSLIB_HEADERS ${unpacked} CACHE PATH "The folder that holds htslib/bgzf.h" FORCE)
endif()

# The commands score, embed and variants. Its many small files share their slow headers.
add_library(replisome_analysis STATIC
  analysis.cpp bases.cpp cells.cpp file.cpp digest.cpp embed.cpp embed_jsonl.cpp embed_safetensors.cpp
  fasta_index.cpp fasta_reader.cpp input_file.cpp progress.cpp reference.cpp result_file.cpp run_options.cpp
  run_record.cpp score.cpp score_format.cpp sections.cpp sequences.cpp site.cpp table_row.cpp text_input.cpp variant_format.cpp
  variants.cpp vcf_reader.cpp)
target_include_directories(replisome_analysis SYSTEM PRIVATE ${HTSLIB_HEADERS})
target_link_libraries(replisome_analysis PRIVATE
  replisome_formats replisome_actors replisome_engine ${HTSLIB_LIBRARY}
  fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json PkgConfig::xxhash)
target_link_libraries(replisome_commands PRIVATE replisome_analysis)
