# The commands score, embed and variants. Its many small files share their slow headers.
add_library(replisome_analysis STATIC
  analysis.cpp cells.cpp digest.cpp embed.cpp embed_jsonl.cpp embed_safetensors.cpp fasta_index.cpp
  progress.cpp reference.cpp result_file.cpp run_options.cpp run_record.cpp score.cpp score_format.cpp sections.cpp
  sequences.cpp site.cpp table_row.cpp variant_format.cpp variants.cpp vcf_reader.cpp)
target_include_directories(replisome_analysis SYSTEM PRIVATE ${HTSLIB_HEADERS})
target_link_libraries(replisome_analysis PRIVATE
  replisome_formats replisome_actors replisome_engine ${HTSLIB_LIBRARY}
  fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json PkgConfig::xxhash)
target_link_libraries(replisome_commands PRIVATE replisome_analysis)
