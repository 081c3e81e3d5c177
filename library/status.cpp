#include "library/status.h"

#include "cuda_ops/runtime/memory.h"

namespace ortx::library {
namespace {

thread_local std::array<char, 4096> last_error{};

ortx_status fail(ortx_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

}  // namespace

ortx_status status_of_current_exception(ortx_status for_model_error) noexcept {
  try {
    throw;
  } catch (const BadArgument& error) {
    return fail(ORTX_INVALID_ARGUMENT, error.what());
  } catch (const ModelError& error) {
    return fail(for_model_error, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(ORTX_BAD_FILE, error.what());
  } catch (const UnsupportedError& error) {
    return fail(ORTX_UNSUPPORTED, error.what());
  } catch (const cuda::OutOfMemory& error) {
    return fail(ORTX_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return fail(ORTX_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::length_error&) {
    return fail(ORTX_OUT_OF_MEMORY, "out of host memory");
  } catch (const MachineError& error) {
    return fail(ORTX_MACHINE_ERROR, error.what());
  } catch (const std::system_error& error) {
    return fail(ORTX_MACHINE_ERROR, error.what());
  } catch (const std::exception& error) {
    return fail(ORTX_INTERNAL_ERROR, error.what());
  } catch (...) {
    return fail(ORTX_INTERNAL_ERROR, "internal error: an exception of an unknown type");
  }
}

}  // namespace ortx::library

const char* ortx_last_error() { return ortx::library::last_error.data(); }
