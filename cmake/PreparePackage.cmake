# CPack runs this for each kind of package, once the files are staged.
set(staged ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})

# On another machine, the folder that held the builder's toolkit may be anyone's.
if(EXISTS ${staged}/lib/replisome/cuda.so)
  file(RPATH_REMOVE FILE ${staged}/lib/replisome/cuda.so)
endif()

# CPack's own search for dependencies would read the CUDA module too, and require CUDA's packages. The module needs no
# other library that the program does not.
if(CPACK_GENERATOR STREQUAL "DEB")
  # dpkg-shlibdeps runs only where it finds this file.
  file(WRITE ${CPACK_TOPLEVEL_DIRECTORY}/debian/control "")
  execute_process(COMMAND dpkg-shlibdeps -O ${staged}/bin/replisome WORKING_DIRECTORY ${CPACK_TOPLEVEL_DIRECTORY}
                  OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_VARIABLE said RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "dpkg-shlibdeps, from Debian's dpkg-dev, failed (${status}): ${said}")
  endif()
  string(REPLACE "shlibs:Depends=" "" CPACK_DEBIAN_PACKAGE_DEPENDS "${found}")
endif()
