add_library(replisome_quantize STATIC quantize.cpp report.cpp samples.cpp)
target_link_libraries(replisome_quantize PRIVATE
  replisome_analysis replisome_formats replisome_hub replisome_actors replisome_quantization
  fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json PkgConfig::xxhash)
target_link_libraries(replisome_commands PRIVATE replisome_quantize)
