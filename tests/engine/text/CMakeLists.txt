replisome_test(text_test
  SOURCES encoding_test.cpp stop_filter_test.cpp text_stream_test.cpp tokenizer_file_test.cpp
  LIBRARIES replisome_text nlohmann_json::nlohmann_json)

replisome_pytest(tokenizer_test ENVIRONMENT REPLISOME_TOKENIZE=$<TARGET_FILE:tokenize_texts>)
add_dependencies(tokenizer_test tokenize_texts)
