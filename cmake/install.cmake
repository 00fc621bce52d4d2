# What `cmake --install` puts under a prefix. Nothing installed knows the prefix, so it can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The library looks for its modules beside itself.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(nestor PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(nestor_library nestor-cuda nestor-pde nestor-signals PROPERTIES
                      INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)

# pip's build puts only the binaries that the package loads in its wheel.
if(SKBUILD)
  install(TARGETS nestor_library nestor-cuda nestor-pde nestor-signals LIBRARY DESTINATION nestor NAMELINK_SKIP)
  return()
endif()

install(TARGETS nestor)
install(TARGETS nestor_library EXPORT Nestor INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS nestor-cuda nestor-pde DESTINATION ${CMAKE_INSTALL_LIBDIR})

install(EXPORT Nestor NAMESPACE Nestor:: FILE NestorConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Nestor)
write_basic_package_version_file(NestorConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/NestorConfigVersion.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Nestor)
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(packaging/nestor.pc.in nestor.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/nestor.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(DIRECTORY include/nestor TYPE INCLUDE)
install(DIRECTORY examples jobs DESTINATION ${CMAKE_INSTALL_DATADIR}/nestor
        USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)

configure_file(packaging/nestor.1.in nestor.1 @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/nestor.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/nestor.bash RENAME nestor
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES packaging/nestor.zsh RENAME _nestor DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
