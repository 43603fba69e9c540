file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
replisome_test(speculation_test SOURCES ${sources} LIBRARIES engine_test_support replisome_cuda_absent)
