file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(replisome_speculation OBJECT ${sources})
target_link_libraries(replisome_speculation PRIVATE replisome_checkpoint fmt::fmt spdlog::spdlog PkgConfig::xxhash)
target_sources(replisome_engine PRIVATE $<TARGET_OBJECTS:replisome_speculation>)
