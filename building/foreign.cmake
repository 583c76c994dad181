# The module for another system's Python, which cannot be run here. wheels.py has unpacked that
# Python and the codecs into `prefix`.
file(GLOB_RECURSE header ${prefix}/include/Python.h)
cmake_path(GET header PARENT_PATH python_headers)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import nanobind; print(nanobind.__path__[0])"
                OUTPUT_VARIABLE nanobind OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

add_library(nanobind OBJECT ${nanobind}/src/nb_combined.cpp)
target_include_directories(nanobind SYSTEM PUBLIC ${python_headers} ${nanobind}/include
                           ${nanobind}/ext/robin_map/include)
target_compile_options(nanobind PUBLIC -fno-strict-aliasing)
add_library(_native MODULE ${binding_sources})
target_link_libraries(_native PRIVATE nanobind)
set_target_properties(_native PROPERTIES PREFIX "" SUFFIX .so BUILD_WITH_INSTALL_RPATH ON)

if(WIN32)
  file(GLOB python_library ${prefix}/libs/python3?*.lib)
  target_link_libraries(_native PRIVATE ${python_library})
  target_compile_definitions(nanobind PUBLIC MS_WIN64)
  set_target_properties(_native PROPERTIES SUFFIX .pyd)
  # Windows looks for a module's libraries in the module's own folder.
  file(GLOB codecs ${prefix}/Library/bin/jpeg8.dll ${prefix}/Library/bin/*deflate.dll
       ${prefix}/Library/bin/libwebpdecoder.dll)
elseif(APPLE)
  target_link_options(_native PRIVATE -Wl,-undefined,dynamic_lookup -Wl,-rpath,@loader_path)
  file(GLOB codecs ${prefix}/lib/libjpeg.8.dylib ${prefix}/lib/libdeflate.0.dylib
       ${prefix}/lib/libwebpdecoder.3.dylib)
endif()
foreach(codec ${codecs})
  cmake_path(GET codec FILENAME name)
  file(REAL_PATH ${codec} real)
  install(FILES ${real} DESTINATION tfreel RENAME ${name})
endforeach()
