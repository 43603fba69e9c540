# The program finds the demo model at ../share/replisome from its own folder, built or installed.
foreach(file config.yml model.pt)
  configure_file(demo/${file} ${PROJECT_BINARY_DIR}/share/replisome/demo/${file} COPYONLY)
endforeach()
install(DIRECTORY demo DESTINATION share/replisome)
