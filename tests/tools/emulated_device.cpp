// Linked into ortx-emulated, the command line with one more choice of --device.
#include "cli/common/devices.h"
#include "registry/op.h"
#include "tests/devices/backends.h"

// A size that a model makes up must be an error to report, not the end of the process.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the sanitizer looks for this name.
extern "C" const char* __asan_default_options() { return "allocator_may_return_null=1:detect_leaks=0"; }

namespace ortx::test {

ORTX_AT_START(cli::register_device("emulated", [](const cuda::DeviceOptions& options) {
  return cuda::make_device(emulated_backend(), options);
}));

// With -vv, this prints every kernel's registers, and `bench --profile` lists the launches.
ORTX_AT_START(cli::register_device("dry", [](const cuda::DeviceOptions& options) {
  return cuda::make_device(dry_backend(90, Compile::everything), options);
}));

// For scripts that need --tune's list of candidates, and not their code.
ORTX_AT_START(cli::register_device("dry-uncompiled", [](const cuda::DeviceOptions& options) {
  return cuda::make_device(dry_backend(90, Compile::nothing), options);
}));

}  // namespace ortx::test
