add_executable(network_rate network_rate.c)
target_link_libraries(network_rate PRIVATE nestor_core)

add_executable(petsc_ts petsc_ts.c)
target_link_libraries(petsc_ts PRIVATE MPI::MPI_C PkgConfig::PDE_LIBRARIES m)
