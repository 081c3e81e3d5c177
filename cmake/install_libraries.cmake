# Run by cmake --install: copies the libraries that ortx has from its environment, with their licences, and points the
# binaries at them.
set(root $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})

function(relocate binary search_path)
  execute_process(COMMAND ${strip} --strip-unneeded ${binary} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${patchelf} --set-rpath ${search_path} ${binary} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

execute_process(COMMAND ldd ${program} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "=> [^\n]+ \\(0x" entries "${listing}")
file(MAKE_DIRECTORY ${root}/lib/ortx)
foreach(entry IN LISTS entries)
  string(REGEX REPLACE "^=> | \\(0x$" "" library ${entry})
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} library)
  cmake_path(IS_PREFIX environment ${library} is_ours)
  if(is_ours)
    file(COPY_FILE ${library} ${root}/lib/ortx/${name})
    relocate(${root}/lib/ortx/${name} [[$ORIGIN]])
    list(APPEND copied ${library})
  endif()
endforeach()
relocate(${root}/bin/ortx "$ORIGIN/../lib/ortx:${nvrtc_folder}")
relocate(${root}/lib/libortx_ep.so ${nvrtc_folder})

set(compiled_in CLI/CLI.hpp eigen3/Eigen/Core nlohmann/json.hpp onnxruntime/core/session/onnxruntime_c_api.h xxhash.h)
list(TRANSFORM compiled_in PREPEND ${environment}/include/)
execute_process(COMMAND ${environment}/bin/python ${CMAKE_CURRENT_LIST_DIR}/copy_licences.py ${environment}
  ${root}/lib/ortx/licenses ${copied} ${compiled_in} COMMAND_ERROR_IS_FATAL ANY)
