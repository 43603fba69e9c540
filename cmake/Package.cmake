# What `make package` puts in a Debian package and a tarball: all that the folders install, and the files below.
# These have a component of their own, because an image's build context lacks them.
install(DIRECTORY examples DESTINATION share/replisome COMPONENT docs PATTERN __pycache__ EXCLUDE)
install(FILES sdk/cpp/example/CMakeLists.txt sdk/cpp/example/tour.cpp
        DESTINATION share/replisome/examples/cpp COMPONENT docs)
# Debian's slim images keep no other name in this folder.
install(FILES LICENSE DESTINATION share/doc/replisome RENAME copyright COMPONENT docs)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/package)
set(CPACK_PACKAGE_FILE_NAME replisome-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "Replisome maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Inference service for Evo 2 and Llama models")
set(CPACK_PACKAGE_DESCRIPTION "Generates, scores and embeds DNA, in one process or on a cluster.
Includes a demo model, examples and the C++ client.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/PreparePackage.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
# For downloading models, and for building against the C++ client.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "g++, make, cmake, pkgconf, libcapnp-dev, libzmq3-dev, libsodium-dev")
include(CPack)
