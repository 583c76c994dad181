// What the parts of the Python binding share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <thread>

#include "records/example.h"

namespace tfreel {

namespace nb = nanobind;
using namespace nb::literals;

template <class T>
using Vector = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class T>
using NewArray = nb::ndarray<nb::numpy, T>;

template <class T>
std::span<const T> span_of(const Vector<T>& vector) {
  return {vector.data(), vector.size()};
}

// The bytes of any contiguous buffer, held for as long as this lives.
class Buffer {
 public:
  explicit Buffer(nb::handle object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags)) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  uint8_t* data() const { return static_cast<uint8_t*>(view_.buf); }
  Bytes bytes() const { return {data(), static_cast<size_t>(view_.len)}; }

 private:
  Py_buffer view_;
};

// Releases the GIL. Before 3.14, Python ends a daemon thread that asks for it back during exit by
// unwinding the stack, which would abort the process here. Such a thread waits instead.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  PyThreadState* state_;
};

// Taking the GIL back can cost milliseconds, so small jobs keep it.
class ReleaseIfLarge {
 public:
  explicit ReleaseIfLarge(size_t bytes, size_t threshold = 1 << 18) {
    if (bytes >= threshold) release_.emplace();
  }

 private:
  std::optional<WithoutGil> release_;
};

template <class T>
NewArray<T> to_array(std::vector<T> values) {
  values.reserve(1);  // an empty array still needs an address
  auto* owned = new std::vector<T>(std::move(values));
  nb::capsule owner(owned, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return NewArray<T>(owned->data(), {owned->size()}, owner);
}

inline nb::bytes to_bytes(Bytes bytes) { return nb::bytes(bytes.data(), bytes.size()); }

// A bytes object whose content is still to be written.
inline nb::bytes new_bytes(size_t size, uint8_t*& content) {
  PyObject* object = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size));
  if (!object) throw nb::python_error();
  content = reinterpret_cast<uint8_t*>(PyBytes_AsString(object));
  return nb::steal<nb::bytes>(object);
}

nb::object values_to_python(const Values& values);

void bind_records(nb::module_& module);
void bind_steps(nb::module_& module);
void bind_objects(nb::module_& module);
void bind_patches(nb::module_& module);
void bind_images(nb::module_& module);
void bind_shards(nb::module_& module);
void bind_batches(nb::module_& module);
void bind_cuda(nb::module_& module);

}  // namespace tfreel
