cmake_minimum_required(VERSION 3.20)
project(nestor VERSION 0.1.0 LANGUAGES C)

option(NESTOR_WERROR "Treat warnings as errors" OFF)
option(NESTOR_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(NESTOR_DEVELOP "Also build the tests and benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE "-O3 -g1") # line tables; full debug information doubles the build time
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(MPI REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)
set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 REQUIRED COMPONENTS C HL)
if(NOT HDF5_IS_PARALLEL AND NOT HDF5_PROVIDES_PARALLEL) # its name since HDF5 2
  message(FATAL_ERROR "Nestor needs an HDF5 built with MPI; set HDF5_ROOT to one")
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET openblas libfyaml libxxhash)
pkg_check_modules(PDE_LIBRARIES REQUIRED IMPORTED_TARGET PETSc)
# With other scalars, the PDE solver would compile with mere warnings and give wrong answers.
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES ${PDE_LIBRARIES_INCLUDE_DIRS})
unset(PETSC_IS_REAL_DOUBLE CACHE) # PETSc may have changed since the last time
check_c_source_compiles("
  #include <petscconf.h>
  #if defined(PETSC_USE_COMPLEX) || !defined(PETSC_USE_REAL_DOUBLE)
  #error
  #endif
  int main(void) { return 0; }" PETSC_IS_REAL_DOUBLE)
unset(CMAKE_REQUIRED_INCLUDES)
if(NOT PETSC_IS_REAL_DOUBLE)
  message(FATAL_ERROR "Nestor needs a PETSc with real scalars in double precision, and the one in "
                      "${PDE_LIBRARIES_PREFIX} is not. Put one on PKG_CONFIG_PATH, and use a new build folder")
endif()
find_library(SCALAPACK_LIBRARY NAMES scalapack-openmpi scalapack NAMES_PER_DIR REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
# Where GNU libiconv is installed, its header hides the C library's.
find_library(ICONV_LIBRARY NAMES iconv c NAMES_PER_DIR REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# Never -ffast-math: a missing value is NaN, and an impossible one has log density -inf.
add_compile_options(-Wall -Wextra -Wshadow -fno-math-errno -fno-trapping-math)
add_compile_definitions(_GNU_SOURCE NESTOR_VERSION="${PROJECT_VERSION}")
if(NESTOR_WERROR)
  add_compile_options(-Werror)
endif()
if(NESTOR_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# embed(NAME ROOT PATTERN...) generates NAME.c, which carries the matching files.
function(embed name root)
  list(TRANSFORM ARGN PREPEND "${root}/")
  file(GLOB files CONFIGURE_DEPENDS RELATIVE "${root}" ${ARGN})
  list(JOIN files "," joined)
  list(TRANSFORM files PREPEND "${root}/")
  add_custom_command(
    OUTPUT ${name}.c
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DROOT=${root} -DFILES=${joined} -DOUTPUT=${name}.c
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${files} cmake/embed.cmake
    VERBATIM)
endfunction()
embed(embedded_sources ${PROJECT_SOURCE_DIR} include/nestor/*.h include/nestor/detail/*.h
      src/kernel/*.h src/kernel/*/*.h src/kernel/*/*/*.h
      src/model/outline.h src/*/*_unit.c src/gpu/*_unit.cu src/gpu/c_model.h src/gpu/entry.h
      src/gpu/libc/*.h src/policy/exported.*.in)
embed(embedded_examples ${PROJECT_SOURCE_DIR}/examples */*.c */*.yaml */*.csv)

# Files named *_unit.c or .cu are compiled at run time, with a model.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "(_unit|/thread_state|/src/(driver|gpu|pde|session/pde)/[a-z_]+)\\.c$")
# These passes turn selections back into branches, which stops loops from vectorising.
set(no_branches -fno-thread-jumps -fno-tree-sink -fno-tree-pre)
set_source_files_properties(src/cpu/fixed_kernels.c PROPERTIES COMPILE_OPTIONS
                            "$<$<C_COMPILER_ID:GNU>:${no_branches}>")
# Unroll-and-jam does the same to a loop over Lanes that is inside another.
set_source_files_properties(
  src/base/lanes.c src/autodiff/sweeps.c src/numerics/covariance.c src/smc/fit/log_posterior.c
  src/smc/fit/nuts.c src/numerics/student_mixture.c
  PROPERTIES COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:${no_branches};-fno-loop-unroll-and-jam>")
add_library(nestor_objects OBJECT ${sources} embedded_sources.c embedded_examples.c)
set_target_properties(nestor_objects PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(nestor_objects PUBLIC include src)
target_include_directories(nestor_objects SYSTEM PRIVATE ${CSV_INCLUDE_DIR})
target_link_libraries(nestor_objects PUBLIC MPI::MPI_C OpenMP::OpenMP_C hdf5::hdf5_hl hdf5::hdf5
                                            PkgConfig::LIBRARIES ${CSV_LIBRARY} ${ICONV_LIBRARY} m
                                            ${CMAKE_DL_LIBS})

# Only names that start with nestor_ are exported, so that none can clash with a caller's.
function(export_prefixed_names target)
  target_link_options(${target} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endfunction()

add_library(nestor_library SHARED src/base/thread_state.c)
set_target_properties(nestor_library PROPERTIES OUTPUT_NAME nestor EXPORT_NAME nestor SOVERSION 0)
target_link_libraries(nestor_library PRIVATE nestor_objects)
target_include_directories(nestor_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
export_prefixed_names(nestor_library)

# A module takes what it needs of the engine from this archive, and the thread state from the library.
add_library(nestor_archive STATIC)
target_link_libraries(nestor_archive PUBLIC nestor_objects)

# The whole engine, for tests and benchmarks that call its internal functions.
add_library(nestor_core INTERFACE)
target_sources(nestor_core INTERFACE ${PROJECT_SOURCE_DIR}/src/base/thread_state.c)
target_link_libraries(nestor_core INTERFACE nestor_archive)

file(GLOB driver_sources CONFIGURE_DEPENDS src/driver/*.c)
add_executable(nestor ${driver_sources})
target_include_directories(nestor PRIVATE src)
target_link_libraries(nestor PRIVATE nestor_library Threads::Threads m)

# The library loads these modules when it needs them.
function(add_module name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden)
  target_link_libraries(${name} PRIVATE nestor_archive nestor_library)
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  export_prefixed_names(${name})
endfunction()

# The CUDA back end needs no toolkit to build.
file(GLOB gpu_sources CONFIGURE_DEPENDS src/gpu/*.c)
add_module(nestor-cuda ${gpu_sources})
target_link_libraries(nestor-cuda PRIVATE Threads::Threads)

# The PDE solver keeps PETSc out of every other command.
file(GLOB pde_sources CONFIGURE_DEPENDS src/pde/*.c src/session/pde/*.c)
add_module(nestor-pde ${pde_sources})
target_link_libraries(nestor-pde PRIVATE PkgConfig::PDE_LIBRARIES ${SCALAPACK_LIBRARY})

# The library installs no signal handlers, so the Python package loads the program's.
add_library(nestor-signals MODULE src/driver/crash.c)
set_target_properties(nestor-signals PROPERTIES PREFIX "")
target_include_directories(nestor-signals PRIVATE src)
target_link_libraries(nestor-signals PRIVATE nestor_library Threads::Threads m)

include(cmake/install.cmake)
include(cmake/deb.cmake)

if(NESTOR_DEVELOP)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
