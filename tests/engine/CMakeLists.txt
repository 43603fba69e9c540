add_subdirectory(checkpoint)
add_subdirectory(ranks)
add_subdirectory(speculation)
add_subdirectory(text)

add_library(engine_test_support STATIC direct_model.cpp jobs.cpp stepped_engine.cpp)
target_link_libraries(engine_test_support PUBLIC replisome_engine replisome_test_support)

replisome_test(
  engine_test
  SOURCES fairness_test.cpp generation_test.cpp interruption_test.cpp prefix_cache_test.cpp reading_test.cpp
          reference_test.cpp refusals_test.cpp state_test.cpp state_transfer_test.cpp tokens_test.cpp weights_test.cpp
  LIBRARIES engine_test_support replisome_cuda_absent)

replisome_test(models_test SOURCES kv_pages_test.cpp llama_test.cpp precision_test.cpp
               LIBRARIES engine_test_support replisome_quantization replisome_cuda_absent)

# A program of its own, because it replaces operator new.
replisome_test(scheduling_cost_test SOURCES scheduling_cost_test.cpp LIBRARIES engine_test_support replisome_cuda_absent)
