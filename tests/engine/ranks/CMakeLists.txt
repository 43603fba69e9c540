add_executable(test_rank rank_main.cpp)
target_link_libraries(test_rank PRIVATE replisome_engine replisome_cuda_absent)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
replisome_test(ranks_test SOURCES ${sources} LIBRARIES engine_test_support replisome_cuda_absent)
target_compile_definitions(ranks_test PRIVATE REPLISOME_TEST_RANK="$<TARGET_FILE:test_rank>")
add_dependencies(ranks_test test_rank)
