// With LD_AUDIT naming this library, a process finds no library whose name holds HIDDEN, by any path.
// The loader runs it apart from the process's own libraries, so it calls none.
#include <link.h>

extern "C" unsigned la_version(unsigned version) { return version; }

extern "C" char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned /*flag*/) {
  for (const char* start = name; *start != '\0'; ++start) {
    const char* wanted = HIDDEN;
    for (const char* at = start; *wanted != '\0' && *at == *wanted; ++at) ++wanted;
    if (*wanted == '\0') return nullptr;
  }
  return const_cast<char*>(name);
}
