add_library(replisome_quantization STATIC plan_search.cpp study.cpp trial_model.cpp weight_errors.cpp)
target_link_libraries(replisome_quantization PUBLIC replisome_engine PRIVATE fmt::fmt PkgConfig::xxhash)
