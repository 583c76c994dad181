cmake_minimum_required(VERSION 3.20...4.0)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
project(tfreel LANGUAGES C CXX)
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

option(TFREEL_CODECS "Decode unusual JPEGs, PNG and WebP in the core where their headers are found" ON)
option(TFREEL_REQUIRE_CODECS "Fail if a codec is missing, as wheels must" OFF)
option(TFREEL_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

file(GLOB core_sources CONFIGURE_DEPENDS native/base/*.cc native/records/*.cc native/codecs/*.cc
     native/ops/*.cc native/effects/*.cc native/pipeline/*.cc native/cuda/*.cc)
add_library(tfreel_core STATIC ${core_sources})
target_include_directories(tfreel_core PUBLIC native)
# The standard headers take longer to compile than our code. The files left out define one set of
# names for each vector width, or depend on which codecs are found.
set_target_properties(tfreel_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
file(GLOB apart native/codecs/jpeg_kernels_*.cc native/codecs/jpeg_decoder.cc
     native/codecs/png_decoder.cc)
set_source_files_properties(${apart} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
find_package(Threads REQUIRED)
target_link_libraries(tfreel_core PUBLIC Threads::Threads)
if(MSVC)
  # Otherwise std::mutex crashes in a process that has already loaded an older runtime library.
  target_compile_definitions(tfreel_core PUBLIC _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
else()
  # Fused multiply-adds would make pixels differ between processors. Without traps, loops that
  # choose between floats vectorise; no value changes.
  target_compile_options(tfreel_core PUBLIC -Wall -Wextra -Wshadow -ffp-contract=off
                         -fno-trapping-math
                         # Without branches, those loops also join their conditions.
                         $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-bitwise-instead-of-logical>
                         $<$<BOOL:${TFREEL_WERROR}>:-Werror>)
endif()

set(prefix $ENV{TFREEL_TARGET_PREFIX})  # set where wheels are built for another system
if(prefix)
  set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
  set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
  set(CMAKE_PREFIX_PATH ${prefix}/Library ${prefix})
elseif(WIN32 AND DEFINED ENV{CONDA_PREFIX})
  list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX}/Library)
endif()

if(TFREEL_CODECS)
  include(CheckCSourceCompiles)
  find_package(JPEG)
  if(JPEG_FOUND)
    set(CMAKE_REQUIRED_INCLUDES ${JPEG_INCLUDE_DIRS})
    set(CMAKE_REQUIRED_LIBRARIES ${JPEG_LIBRARIES})
    # Only libjpeg-turbo can decode a region, and before 2.0.6 it got some of them wrong.
    check_c_source_compiles([[
      #include <stdio.h>
      #include <jpeglib.h>
      #if LIBJPEG_TURBO_VERSION_NUMBER < 2000006
      #error too old
      #endif
      int main(void) { return jpeg_skip_scanlines(NULL, 0); }]] HAS_JPEG_TURBO)
  endif()
  if(HAS_JPEG_TURBO)
    target_compile_definitions(tfreel_core PRIVATE TFREEL_HAS_JPEG)
    target_link_libraries(tfreel_core PRIVATE JPEG::JPEG)
  endif()

  find_path(DEFLATE_INCLUDE_DIR libdeflate.h)
  find_library(DEFLATE_LIBRARY NAMES deflate libdeflate deflatestatic)
  if(DEFLATE_INCLUDE_DIR AND DEFLATE_LIBRARY)
    set(HAS_DEFLATE ON)
    target_compile_definitions(tfreel_core PRIVATE TFREEL_HAS_DEFLATE)
    target_include_directories(tfreel_core PRIVATE ${DEFLATE_INCLUDE_DIR})
    target_link_libraries(tfreel_core PRIVATE ${DEFLATE_LIBRARY})
  endif()
  find_path(WEBP_INCLUDE_DIR webp/decode.h)
  find_library(WEBP_LIBRARY NAMES webpdecoder libwebpdecoder webp libwebp)
  if(WEBP_INCLUDE_DIR AND WEBP_LIBRARY)
    set(HAS_WEBP ON)
    target_compile_definitions(tfreel_core PRIVATE TFREEL_HAS_WEBP)
    target_include_directories(tfreel_core PRIVATE ${WEBP_INCLUDE_DIR})
    target_link_libraries(tfreel_core PRIVATE ${WEBP_LIBRARY})
  endif()
endif()
if(NOT (HAS_JPEG_TURBO AND HAS_DEFLATE AND HAS_WEBP))
  set(missing "libjpeg-turbo 2.0.6+, libdeflate or libwebp was not found. Ordinary photos need "
      "none, but Pillow will decode progressive JPEGs, PNG or WebP, more slowly.")
  if(TFREEL_REQUIRE_CODECS)
    message(FATAL_ERROR ${missing})
  endif()
  message(WARNING ${missing})
endif()

if(SKBUILD)
  if(APPLE AND DEFINED ENV{TFREEL_ZIG})  # whose linker makes no bundles; Python loads either kind
    set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS "-shared -Wl,-headerpad_max_install_names")
  endif()
  file(GLOB binding_sources CONFIGURE_DEPENDS native/bindings/*.cc)
  if(prefix)
    include(building/foreign.cmake)
  else()
    find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
    find_package(nanobind CONFIG REQUIRED)
    nanobind_add_module(_native FREE_THREADED NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP ${binding_sources})
  endif()
  set_target_properties(_native PROPERTIES UNITY_BUILD ON)  # nanobind's headers are slow to parse
  target_link_libraries(_native PRIVATE tfreel_core)
  # NVRTC compiles the kernels on the user's machine, so their source goes into the module.
  set(kernel_source "")
  foreach(name base/portable ops/op ops/element ops/taps ops/pixel_math ops/warp_math
          codecs/seek_points codecs/jpeg_math cuda/tasks cuda/jpeg_kernels cuda/op_kernels cuda/kernels)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS native/${name}.h)
    file(READ native/${name}.h text)
    string(REGEX REPLACE "#pragma once|#include \"[^\"]*\"" "" text "${text}")
    string(APPEND kernel_source "R\"source(#line 1 \"${name}.h\"\n${text})source\",\n")
  endforeach()
  file(CONFIGURE OUTPUT generated/kernel_source.inc CONTENT "@kernel_source@" @ONLY)
  target_include_directories(_native PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
  install(TARGETS _native LIBRARY DESTINATION tfreel)
else()
  add_subdirectory(native/checks)
endif()
