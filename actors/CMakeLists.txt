# CAF has no CMake package.
find_library(CAF_CORE_LIBRARY caf_core REQUIRED)

add_library(replisome_actors
  candidates.cpp coordinator.cpp coordinator_attempts.cpp coordinator_clients.cpp coordinator_generation.cpp
  coordinator_readings.cpp coordinator_workers.cpp decode_worker.cpp live_request.cpp log.cpp node.cpp node_plan.cpp
  outbox.cpp prefill_worker.cpp prefixes.cpp process_usage.cpp quota.cpp resolver.cpp roster.cpp runtime.cpp uplinks.cpp
  worker.cpp worker_readings.cpp
  handoff/format.cpp handoff/sockets.cpp handoff/state_receiver.cpp handoff/state_sender.cpp)
target_link_libraries(replisome_actors
  PUBLIC replisome_engine replisome_schemas
  PRIVATE ${CAF_CORE_LIBRARY} PkgConfig::xxhash fmt::fmt spdlog::spdlog)

# Only x86-64 builds of the library have the dispatching entry points.
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::xxhash)
check_cxx_symbol_exists(XXH3_64bits_withSeed_dispatch xxh_x86dispatch.h HAVE_XXH_DISPATCH)
if(HAVE_XXH_DISPATCH)
  target_compile_definitions(replisome_actors PRIVATE REPLISOME_XXH_DISPATCH)
endif()

add_subdirectory(metrics)
