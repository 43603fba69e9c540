add_library(replisome_test_support STATIC avx512_emulated.cpp fixtures.cpp)
set_source_files_properties(avx512_emulated.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-strict-aliasing;-Wno-psabi")
target_link_libraries(replisome_test_support PUBLIC replisome_kernels PRIVATE nlohmann_json::nlohmann_json)
