pkg_check_modules(kissfft REQUIRED IMPORTED_TARGET kissfft-float)

# Each instruction set's file is built with its own flags; isa.cpp chooses among them at run time.
add_library(replisome_isas OBJECT cpu/simd/isa_portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_sources(replisome_isas PRIVATE
    cpu/simd/fp8_row_zen3.cpp cpu/simd/isa_avx2.cpp cpu/simd/isa_avx512.cpp cpu/simd/isa_avx512f.cpp)
  set(avx512_flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
  set_source_files_properties(cpu/simd/fp8_row_zen3.cpp cpu/simd/isa_avx2.cpp
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(cpu/simd/isa_avx512.cpp PROPERTIES COMPILE_OPTIONS "${avx512_flags};-mavx512bf16")
  set_source_files_properties(cpu/simd/isa_avx512f.cpp PROPERTIES COMPILE_OPTIONS "${avx512_flags}")
endif()
target_compile_options(replisome_isas PRIVATE -O3 -fno-math-errno -fno-strict-aliasing)

add_library(
  replisome_kernels STATIC
  cpu/attention.cpp
  cpu/ceilings.cpp
  cpu/cpu_backend.cpp
  cpu/fft_filter.cpp
  cpu/host_limits.cpp
  cpu/host_memory.cpp
  cpu/hyena.cpp
  cpu/isa.cpp
  cpu/linear.cpp
  cpu/logit_row.cpp
  cpu/packed_matrix.cpp
  cpu/page_writer.cpp
  cpu/parts.cpp
  cpu/placement.cpp
  cpu/process_barrier.cpp
  cpu/quantize.cpp
  cpu/relaxer.cpp
  cpu/sampler.cpp
  cpu/scorer.cpp
  cpu/shared_collective.cpp
  cpu/shared_memory.cpp
  cpu/thread_pool.cpp
  $<TARGET_OBJECTS:replisome_isas>)
target_compile_options(replisome_kernels PRIVATE -O3)
# Rounding to the narrow formats is slow unless it is vectorised.
set_source_files_properties(cpu/quantize.cpp cpu/page_writer.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
target_link_libraries(replisome_kernels PUBLIC Threads::Threads PRIVATE PkgConfig::kissfft)

file(GLOB check_sources CONFIGURE_DEPENDS check/*.cpp)
add_library(replisome_checks STATIC ${check_sources})
target_link_libraries(replisome_checks PUBLIC replisome_kernels PRIVATE fmt::fmt)

add_subdirectory(cuda)
