add_library(cluster_test_support cluster.cpp puppet.cpp)
target_link_libraries(cluster_test_support PUBLIC replisome_actors replisome_client GTest::gmock)

replisome_test(actors_test
  SOURCES admission_test.cpp bad_state_test.cpp drafting_test.cpp endings_test.cpp failover_test.cpp faults_test.cpp
          handoff_test.cpp node_test.cpp reading_flow_test.cpp readings_test.cpp revision_test.cpp routing_test.cpp
  LIBRARIES cluster_test_support replisome_test_support replisome_cuda_absent replisome_capnp PkgConfig::zmq spdlog::spdlog
  # mallinfo2() counts the free chunks in each thread's cache as in use, and those fill slowly enough to pass for a leak.
  PROPERTIES ENVIRONMENT_MODIFICATION GLIBC_TUNABLES=set:glibc.malloc.tcache_count=0)

replisome_test(transport_test
  SOURCES bad_frames_test.cpp curve_test.cpp key_file_test.cpp queues_test.cpp wire_test.cpp
  LIBRARIES cluster_test_support replisome_cuda_absent replisome_capnp PkgConfig::zmq)

add_subdirectory(metrics)
