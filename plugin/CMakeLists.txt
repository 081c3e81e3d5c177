find_path(ORT_INCLUDE_DIR onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime/core/session onnxruntime REQUIRED)

ortx_layer(plugin -O1 EXCLUDE "plugin/(machine|formatting).cpp" USES engine registry cuda_ops session)
target_include_directories(ortx_plugin SYSTEM PRIVATE ${ORT_INCLUDE_DIR})
target_compile_definitions(ortx_plugin PRIVATE ORTX_VERSION="${PROJECT_VERSION}")

add_library(ortx_plugin_fmt OBJECT formatting.cpp)
target_include_directories(ortx_plugin_fmt SYSTEM PRIVATE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(ortx_plugin_fmt PRIVATE -O1)

# The host process may hold any version of libonnx, protobuf or libstdc++, so the plugin depends on the C library alone.
# It leaves out the parts that read files or handle strings, which are those that need other libraries.
function(ortx_plugin target)
  add_library(${target} MODULE ${ARGN} $<TARGET_OBJECTS:ortx_plugin> $<TARGET_OBJECTS:ortx_plugin_fmt>
    $<TARGET_OBJECTS:ortx_cuda_ops> $<TARGET_OBJECTS:ortx_session>
    "$<FILTER:$<TARGET_OBJECTS:ortx_engine>,EXCLUDE,/(npy|log)\\.cpp>"
    "$<FILTER:$<TARGET_OBJECTS:ortx_registry>,EXCLUDE,/registry/(coverage/|runtimes/|ops/onnx/strings)>")
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:ortx_plugin,INCLUDE_DIRECTORIES>)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/plugin/exports.map,-z,defs,-z,nodelete)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

ortx_plugin(ortx_ep machine.cpp)
