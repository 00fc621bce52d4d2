# One library under the four names that Nestor looks for. It runs kernels on stacks of its own,
# which the sanitizers cannot follow.
file(GLOB stand_in_sources CONFIGURE_DEPENDS stand_in/*.c)
add_library(stand_in SHARED ${stand_in_sources})
set_target_properties(stand_in PROPERTIES C_VISIBILITY_PRESET hidden NO_SONAME ON
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
target_compile_options(stand_in PRIVATE -O2 -fno-sanitize=all -fopenmp-simd
                       $<$<C_COMPILER_ID:GNU>:-fno-ipa-ra>) # a fibre does not come back with its registers
target_compile_definitions(stand_in PRIVATE
                           STAND_IN_COMPILE="${CMAKE_CURRENT_SOURCE_DIR}/stand_in/compile")
target_include_directories(stand_in PRIVATE ../../include ../../src)
target_link_libraries(stand_in PRIVATE MPI::MPI_C PkgConfig::LIBRARIES m ${CMAKE_DL_LIBS})
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
foreach(name cuda.so.1 nvrtc.so.13 cublas.so.13 nccl.so.2)
  file(CREATE_LINK libstand_in.so ${CMAKE_CURRENT_BINARY_DIR}/stand_in/lib${name} SYMBOLIC)
endforeach()

find_package(CUDAToolkit 12 QUIET)
find_path(NCCL_HEADERS nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
if(TARGET CUDA::cuda_driver AND TARGET CUDA::nvrtc AND TARGET CUDA::cublas AND NCCL_HEADERS
   AND NCCL_LIBRARY)
  add_library(api_check MODULE api_check.c)
  target_include_directories(api_check PRIVATE ../../src SYSTEM ${NCCL_HEADERS})
  target_link_options(api_check PRIVATE $<$<NOT:$<BOOL:${NESTOR_SANITIZE}>>:LINKER:-z,defs>)
  target_link_libraries(api_check PRIVATE CUDA::cuda_driver CUDA::nvrtc CUDA::cublas
                                          ${NCCL_LIBRARY})
endif()
