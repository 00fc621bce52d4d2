pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c drift/*.c)
list(FILTER unit_sources EXCLUDE REGEX "/pde_solver_test\\.c$")
add_executable(unit_tests ${unit_sources})
target_include_directories(unit_tests PRIVATE unit ../examples)
target_compile_definitions(unit_tests PRIVATE TEST_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")
target_link_libraries(unit_tests PRIVATE nestor_core PkgConfig::CRITERION)

# The PDE solver's tests are a program of their own, so that the others need not load PETSc. It
# links the objects that the module has compiled.
add_executable(pde_tests unit/pde_solver_test.c unit/context.c $<TARGET_OBJECTS:nestor-pde>)
add_dependencies(pde_tests nestor-pde)
target_link_libraries(pde_tests PRIVATE nestor_core PkgConfig::CRITERION PkgConfig::PDE_LIBRARIES
                                        ${SCALAPACK_LIBRARY})

add_executable(linear_gaussian programs/linear_gaussian.c)
target_link_libraries(linear_gaussian PRIVATE nestor_core)
add_subdirectory(gpu)

# The stand-in hides any real GPU and toolkit, and has no GPU itself until a test asks for one.
set(environment NESTOR=$<TARGET_FILE:nestor> NESTOR_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache
    STAND_IN=$<TARGET_FILE_DIR:stand_in>)
# Tests run side by side, so a thread or rank that waits must not spin on a core that another needs.
list(APPEND environment OMP_WAIT_POLICY=passive OMPI_MCA_mpi_yield_when_idle=1)
if(NESTOR_SANITIZE)
  # Open MPI is built without frame pointers, so only the slow unwinder can tell its leaks from ours.
  # LeakSanitizer misjudges the bounds of a loaded library's thread-local storage, and then crashes.
  list(APPEND environment NESTOR_SANITIZED=1 NESTOR_CC=${CMAKE_CURRENT_SOURCE_DIR}/sanitizing-cc
       ASAN_OPTIONS=exitcode=99:fast_unwind_on_malloc=0:intercept_tls_get_addr=0 UBSAN_OPTIONS=exitcode=99
       LSAN_OPTIONS=print_suppressions=0:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/mpi-leaks.txt)
endif()
# pytest and system/run read the same variables from a file.
list(JOIN environment "\n" environment_lines)
file(GENERATE OUTPUT environment CONTENT "${environment_lines}\n")

# Criterion exits with 0 after a leak, so a sanitizer's report is looked for in the output.
function(nestor_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900
                       FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error:")
endfunction()

foreach(source IN LISTS unit_sources)
  file(STRINGS ${source} lines REGEX "^Test\\(")
  list(TRANSFORM lines REPLACE "^Test\\(([a-z_]+),.*" "\\1")
  list(APPEND suites ${lines})
endforeach()
list(REMOVE_DUPLICATES suites)
foreach(suite IN LISTS suites)
  nestor_test(unit.${suite} unit_tests --jobs 1 --filter "${suite}/*")
  # The sanitizers are slow, so they get the suites that reach the most code for their time.
  if(suite MATCHES "^(attention|autodiff|counts|exact_sum|forest|math|modes|network|resample|statistics)")
    set_tests_properties(unit.${suite} PROPERTIES LABELS sanitized)
  endif()
endforeach()
nestor_test(unit.pde_solver pde_tests --jobs 1)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${unit_sources})

# Any further arguments are set in the environment.
function(system_test name script function)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/system/run ${script} ${function})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
  set_property(TEST ${name} PROPERTY ENVIRONMENT NESTOR_BUILD=${PROJECT_BINARY_DIR} ${ARGN})
endfunction()

# Each function named test_* in a script is a test, and must fail against a program that does
# nothing. system/run describes the marks.
file(GLOB scripts CONFIGURE_DEPENDS system/*_test.sh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
foreach(script IN LISTS scripts)
  string(REGEX REPLACE ".*/(.*)_test.sh" "\\1" topic ${script})
  file(STRINGS ${script} heads REGEX "^test_[a-z0-9_]+\\(\\)")
  foreach(head IN LISTS heads)
    string(REGEX REPLACE "^test_([a-z0-9_]+).*" "\\1" case "${head}")
    set(name ${topic}.${case})
    system_test(${name} ${script} test_${case})
    if(head MATCHES "#.* slow")
      set_tests_properties(${name} PROPERTIES LABELS slow)
    endif()
    if(NOT head MATCHES "#.* without_nestor")
      system_test(vacuity.${name} ${script} test_${case} NESTOR=/bin/true)
      set_tests_properties(vacuity.${name} PROPERTIES WILL_FAIL ON)
    endif()
  endforeach()
endforeach()

# The fuzzers bring their own sanitizers, so the sanitized build has no need to repeat them.
if(NOT NESTOR_SANITIZE)
  set(pde_includes ${PDE_LIBRARIES_INCLUDE_DIRS} ${MPI_C_INCLUDE_DIRS})
  list(JOIN pde_includes "$<SEMICOLON>" pde_includes)
  add_test(NAME fuzz.build
           COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/fuzz fuzz
                   --build-generator ${CMAKE_GENERATOR} --build-noclean
                   --build-options -DCMAKE_C_COMPILER=clang "-DPDE_INCLUDES=${pde_includes}")
  set_tests_properties(fuzz.build PROPERTIES FIXTURES_SETUP fuzzers)
  foreach(fuzzer IN ITEMS act:20000 data:8000 prior:10000 run_file:20000)
    string(REPLACE ":" ";" fuzzer ${fuzzer})
    list(GET fuzzer 0 name)
    list(GET fuzzer 1 runs)
    add_test(NAME fuzz.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/run fuzz/${name} ${runs})
    set_tests_properties(fuzz.${name} PROPERTIES FIXTURES_REQUIRED fuzzers TIMEOUT 900)
  endforeach()
endif()
