# Run by cmake --install: copies the libraries that ortx has from its environment, with their licences, and points the
# binaries at them.
set(root $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})

function(relocate binary search_path)
  execute_process(COMMAND ${strip} --strip-unneeded ${binary} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${patchelf} --set-rpath ${search_path} ${binary} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Those that a binary has from the environment, by the names that it knows them by.
function(find_our_libraries binary result)
  execute_process(COMMAND ldd ${binary} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "=> [^\n]+ \\(0x" entries "${listing}")
  foreach(entry IN LISTS entries)
    string(REGEX REPLACE "^=> | \\(0x$" "" library ${entry})
    file(REAL_PATH ${library} real)
    cmake_path(IS_PREFIX environment ${real} is_ours)
    if(is_ours)
      list(APPEND found ${library})
    endif()
  endforeach()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

find_our_libraries(${program} libraries)
find_our_libraries(${c_library} private_libraries)
list(APPEND libraries ${private_libraries})
list(REMOVE_DUPLICATES libraries)
file(MAKE_DIRECTORY ${root}/lib/ortx)
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} library)
  file(COPY_FILE ${library} ${root}/lib/ortx/${name})
  relocate(${root}/lib/ortx/${name} [[$ORIGIN]])
  list(APPEND copied ${library})
endforeach()

relocate(${root}/bin/ortx "$ORIGIN/../lib/ortx:${nvrtc_folder}")
relocate(${root}/lib/libortx.so "$ORIGIN/ortx:${nvrtc_folder}")
relocate(${root}/lib/libortx_ep.so ${nvrtc_folder})
file(GLOB python_modules ${root}/_native.*.so)
foreach(module IN LISTS python_modules)
  relocate(${module} [[$ORIGIN/lib]])
endforeach()

list(TRANSFORM private_libraries REPLACE ".*/" "")
execute_process(COMMAND ${environment}/bin/python ${CMAKE_CURRENT_LIST_DIR}/make_private.py ${patchelf} ${nm} ${root}
  ${private_libraries} COMMAND_ERROR_IS_FATAL ANY)

set(compiled_in CLI/CLI.hpp eigen3/Eigen/Core nlohmann/json.hpp onnxruntime/core/session/onnxruntime_c_api.h xxhash.h)
list(TRANSFORM compiled_in PREPEND ${environment}/include/)
if(python_modules)
  file(GLOB binding ${environment}/lib/python3.*/site-packages/nanobind/src/nb_combined.cpp)
  list(APPEND compiled_in ${binding} ${environment}/include/dlpack/dlpack.h)
endif()
execute_process(COMMAND ${environment}/bin/python ${CMAKE_CURRENT_LIST_DIR}/copy_licences.py ${environment}
  ${root}/lib/ortx/licenses ${copied} ${compiled_in} COMMAND_ERROR_IS_FATAL ANY)
