add_library(replisome_client src/answer.cpp src/client.cpp src/connection.cpp)
target_include_directories(replisome_client PUBLIC include)
target_link_libraries(replisome_client PRIVATE replisome_schemas)
