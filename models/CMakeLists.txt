# The program finds the demo model at ../share/replisome from its own folder, built or installed.
foreach(file demo/config.yml demo/model.pt demo-head/config.json demo-head/model.safetensors)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/replisome/${file} COPYONLY)
endforeach()
install(DIRECTORY demo demo-head DESTINATION share/replisome)
