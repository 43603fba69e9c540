replisome_test(simulation_test
  SOURCES catalog.cpp client.cpp fabric.cpp seeded_run.cpp server.cpp stream.cpp timeline.cpp wiretap.cpp world.cpp
          planted_bugs_test.cpp scenarios_test.cpp seeds_test.cpp upgrade_test.cpp
  LIBRARIES replisome_actors replisome_cuda_absent replisome_capnp fmt::fmt spdlog::spdlog)
target_compile_definitions(simulation_test PRIVATE REPLISOME_TINY_CONFIG="${CMAKE_CURRENT_SOURCE_DIR}/tiny.yml")
