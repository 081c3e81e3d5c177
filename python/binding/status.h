// The C library's statuses and text, as Python has them.
#pragma once

#include <nanobind/nanobind.h>
#include <ortx.h>

#include <cstring>

namespace ortx::python {

namespace nb = nanobind;

// A model's names, and so the messages about it, need not be UTF-8.
inline nb::object text(const char* bytes) {
  PyObject* result = PyUnicode_DecodeUTF8(bytes, static_cast<Py_ssize_t>(std::strlen(bytes)), "backslashreplace");
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline void check(ortx_status status) {
  if (status == ORTX_OK) return;
  PyObject* kind = status == ORTX_INVALID_ARGUMENT || status == ORTX_BAD_FILE ? PyExc_ValueError
                   : status == ORTX_UNSUPPORTED                               ? PyExc_NotImplementedError
                   : status == ORTX_OUT_OF_MEMORY                             ? PyExc_MemoryError
                                                                              : PyExc_RuntimeError;
  PyErr_SetObject(kind, text(ortx_last_error()).ptr());
  throw nb::python_error();
}

template <class Call>
void check_without_gil(const Call& call) {
  check([&] {
    const nb::gil_scoped_release released;
    return call();
  }());
}

}  // namespace ortx::python
