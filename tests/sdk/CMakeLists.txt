# The example is built from the manual's own text, and links the SDK alone.
set(manual ${PROJECT_SOURCE_DIR}/docs/cpp-sdk.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} manual_text)
string(REGEX MATCH "```cpp\n([^`]*)```" example "${manual_text}")
set(example "${CMAKE_MATCH_1}")
file(CONFIGURE OUTPUT example.cpp CONTENT "@example@" @ONLY)
add_executable(sdk_example ${CMAKE_CURRENT_BINARY_DIR}/example.cpp)
target_link_libraries(sdk_example PRIVATE replisome_client)

# A test builds the example project from an installed package. This target is for lint.
add_executable(sdk_tour EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/sdk/cpp/example/tour.cpp)
target_link_libraries(sdk_tour PRIVATE replisome::client)
set(tour_folder ${CMAKE_CURRENT_BINARY_DIR}/tour)
configure_file(build_tour.cmake.in build_tour.cmake @ONLY)

replisome_test(sdk_test
  SOURCES client_test.cpp examples_test.cpp failover_test.cpp link_test.cpp protocol_test.cpp scoring_test.cpp
          scripted.cpp
  LIBRARIES cluster_test_support replisome_test_support replisome_cuda_absent nlohmann_json::nlohmann_json)
target_compile_definitions(sdk_test PRIVATE
  SDK_EXAMPLE="$<TARGET_FILE:sdk_example>" CMAKE_COMMAND="${CMAKE_COMMAND}" TOUR="${tour_folder}/tour"
  BUILD_TOUR="${CMAKE_CURRENT_BINARY_DIR}/build_tour.cmake")
add_dependencies(sdk_test sdk_example)
