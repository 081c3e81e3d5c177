find_program(CCACHE ccache)
if(CCACHE)
  # A precompiled header holds absolute paths, so another checkout must never be served it. A base_dir in the user's own
  # settings would allow that, hence the empty one.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE} base_dir= sloppiness=pch_defines,time_macros)
endif()
