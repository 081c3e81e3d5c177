# An installed ortx has its libraries beside it, in lib/ortx, and needs nothing from the build environment but NVRTC.
if(SKBUILD)
  set(nvrtc_folder $ORIGIN/../../nvidia/cu13/lib)  # Where NVIDIA's wheel puts it.
  set(share ${SKBUILD_DATA_DIR}/share)
  install(FILES python/ortx_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
else()
  find_library(NVRTC_LIBRARY nvrtc PATH_SUFFIXES targets/x86_64-linux/lib REQUIRED)
  file(REAL_PATH ${NVRTC_LIBRARY} nvrtc_folder)
  cmake_path(GET nvrtc_folder PARENT_PATH nvrtc_folder)
  set(share share)
endif()
find_program(PATCHELF patchelf REQUIRED)

# install(TARGETS) would pad the built binaries' library path with an empty entry, which stands for the working folder.
install(PROGRAMS $<TARGET_FILE:ortx> DESTINATION bin)
install(PROGRAMS $<TARGET_FILE:ortx_ep> $<TARGET_FILE:ortx_c> DESTINATION lib)
install(FILES include/ortx.h DESTINATION include)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(ortxConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/ortxConfig.cmake ${PROJECT_BINARY_DIR}/ortxConfigVersion.cmake DESTINATION lib/cmake/ortx)

install(CODE "
  set(program $<TARGET_FILE:ortx>)
  set(c_library $<TARGET_FILE:ortx_c>)
  set(nvrtc_folder [[${nvrtc_folder}]])
  set(patchelf [[${PATCHELF}]])
  set(strip [[${CMAKE_STRIP}]])
  set(nm [[${CMAKE_NM}]])
  set(environment [[${CMAKE_PREFIX_PATH}]])
  include([[${PROJECT_SOURCE_DIR}/cmake/install_libraries.cmake]])")

function(ortx_install_manual kind folder name)
  set(output ${PROJECT_BINARY_DIR}/manual/${name})
  add_custom_command(OUTPUT ${output} COMMAND ortx manual ${kind} > ${output} DEPENDS ortx)
  add_custom_target(ortx_manual_${kind} ALL DEPENDS ${output})
  install(FILES ${output} DESTINATION ${share}/${folder})
endfunction()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/manual)
ortx_install_manual(man man/man1 ortx.1)
ortx_install_manual(bash bash-completion/completions ortx)
ortx_install_manual(zsh zsh/site-functions _ortx)
ortx_install_manual(fish fish/vendor_completions.d ortx.fish)
