# Run by ortx_embed: writes FILES into OUTPUT as string literals.
set(source "#include \"engine/support/embedded.h\"\nnamespace ortx {\nusing namespace std::literals;\n")
string(APPEND source "std::span<const EmbeddedFile> ${FUNCTION}() {\nstatic constexpr EmbeddedFile files[] = {\n")
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  string(APPEND source "{\"${path}\"sv, R\"embedded(${text})embedded\"sv},\n")
endforeach()
file(WRITE ${OUTPUT} "${source}};\nreturn files;\n}\n}\n")
