# The Debian package that `cpack` writes. The libraries that it depends on are read from the binaries.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Nestor authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "experiment design, inference and control for models written in C")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Nestor designs informative experiments on a system, fits it to their data,
learns to control it, and solves PDEs with error bars. It works by sequential
Monte Carlo and Kalman smoothing, across MPI ranks, threads and GPUs.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Models are compiled at run time.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc (>= 4:11), libc6-dev, openmpi-bin")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gnuplot-nox | gnuplot")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, hdf5-tools, python3")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/deb_layout.cmake)
include(CPack)
