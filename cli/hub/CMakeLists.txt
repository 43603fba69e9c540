pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl>=7.84)

# Downloads into Hugging Face's cache. It is the program's, so that the engine opens no socket.
add_library(replisome_hub STATIC blob.cpp checksum.cpp download.cpp hub.cpp progress.cpp session.cpp settings.cpp)
target_compile_definitions(replisome_hub PRIVATE REPLISOME_VERSION="${PROJECT_VERSION}")
target_link_libraries(replisome_hub PRIVATE
  replisome_checkpoint PkgConfig::curl PkgConfig::crypto fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json)
