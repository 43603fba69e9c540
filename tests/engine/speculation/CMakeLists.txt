file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
replisome_test(speculation_test SOURCES ${sources} LIBRARIES engine_test_support replisome_cuda_absent)
set_target_properties(speculation_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
