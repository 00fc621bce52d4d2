# What `cmake --install` puts under a prefix. Nothing installed knows the prefix, so it can be moved.
include(GNUInstallDirs)

# The program looks for its modules beside itself, so bin/ holds only a link to it.
set_target_properties(nestor nestor-cuda nestor-pde PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS nestor nestor-cuda nestor-pde DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/nestor)
file(RELATIVE_PATH program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/nestor/nestor)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link)
file(CREATE_LINK ${program} ${PROJECT_BINARY_DIR}/link/nestor SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/link/nestor TYPE BIN)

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
