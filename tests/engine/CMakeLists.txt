add_subdirectory(checkpoint)

replisome_test(
  engine_test
  SOURCES direct_model.cpp generation_test.cpp jobs.cpp reference_test.cpp refusals_test.cpp state_transfer_test.cpp
          text_test.cpp weights_test.cpp
  LIBRARIES replisome_engine replisome_test_support)
