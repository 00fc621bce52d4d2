# A project of its own, since only Clang has libFuzzer. To fuzz for longer than the tests do:
#   mkdir corpus && build/tests/fuzz/data corpus tests/fuzz/seeds/data -dict=tests/fuzz/words.dict
cmake_minimum_required(VERSION 3.20)
project(nestor_fuzz LANGUAGES C)
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET libfyaml libxxhash)
find_library(CSV_LIBRARY csv REQUIRED)
find_library(ICONV_LIBRARY NAMES iconv c NAMES_PER_DIR REQUIRED)

# A cast of a NaN or of a huge number is not among the default checks.
set(sanitizers -fsanitize=fuzzer,address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -gline-tables-only)
add_compile_definitions(_GNU_SOURCE)
get_filename_component(root ../.. ABSOLUTE)
include_directories(${root}/include ${root}/src)
include_directories(SYSTEM ${PDE_INCLUDES})

set(readers base/arena base/arithmetic base/context base/dates base/error base/files base/progress base/text
    base/thread_state model/action_space model/array_prior model/distribution model/model model/problem
    model/time_series io/input io/hdf5/used_data session/run_reader session/pde/boundary_kinds
    session/pde/geometry session/pde/measurement_file)
list(TRANSFORM readers REPLACE ".+" "${root}/src/\\0.c")
file(GLOB tables CONFIGURE_DEPENDS ${root}/src/config/*.c ${root}/src/io/csv/*.c)
add_library(readers STATIC ${readers} ${tables} test_doubles.c)
target_link_libraries(readers PUBLIC PkgConfig::LIBRARIES ${CSV_LIBRARY} ${ICONV_LIBRARY} m)

# Those sources also call what compiles and runs a model, which no reader reaches.
add_link_options(${sanitizers} -no-pie
                 LINKER:--unresolved-symbols=ignore-in-object-files,--wrap=file_read,--wrap=model_describe)
foreach(target act data prior run_file)
  add_executable(${target} ${target}.c)
  target_link_libraries(${target} PRIVATE readers)
endforeach()
