#include "arrays/dlpack.h"

#include <einsmith/ops.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "support/gil.h"

namespace einsmith::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr int kCpu = 1;
constexpr int kCuda = 2;
constexpr int kOpenCl = 4;
constexpr int kCudaManaged = 13;
constexpr int kDefaultStream = 1;
constexpr int kNoStream = -1;
constexpr const char* kUnused = "dltensor";  // a capsule's name until it has a new owner

/// `DLManagedTensor`
struct Managed {
  nb::dlpack::dltensor array;
  void* context = nullptr;
  void (*deleter)(Managed*) = nullptr;
};

/// `DLPackExchangeAPI`, as far as we use it.
struct ExchangeTable {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const ExchangeTable* older;
  std::array<void (*)(), 3> unused;
  int (*describe)(void* array, void* description);  // may be null
};

struct Exported {
  Managed managed;
  Tensor tensor;
};

nb::dlpack::dtype to_dlpack(DType dtype) {
  const std::string_view name = name_of(dtype);
  const Code code = dtype == DType::boolean     ? Code::Bool
                    : dtype == DType::bf16      ? Code::Bfloat
                    : dtype == DType::f8_e4m3fn ? Code::Float8_E4M3FN
                    : dtype == DType::f8_e5m2   ? Code::Float8_E5M2
                    : name.front() == 'f'       ? Code::Float
                    : name.front() == 'c'       ? Code::Complex
                    : name.front() == 'u'       ? Code::UInt
                                                : Code::Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

std::optional<DType> find_dlpack_dtype(nb::dlpack::dtype theirs) {
  static const std::vector<nb::dlpack::dtype> kAll = [] {
    std::vector<nb::dlpack::dtype> all;
    for (int number = 0; size_of(static_cast<DType>(number)) > 0; ++number)
      all.push_back(to_dlpack(static_cast<DType>(number)));
    return all;
  }();
  const auto found = std::ranges::find(kAll, theirs);
  if (found == kAll.end()) return std::nullopt;
  return static_cast<DType>(found - kAll.begin());
}

Tensor borrow_described(const nb::dlpack::dltensor& array, DType dtype, std::shared_ptr<void> owner,
                        Device device) {
  const auto dims = [&](const std::int64_t* values) {
    return values == nullptr ? Dims() : Dims(std::span(values, array.ndim));
  };
  return Tensor::borrow(static_cast<std::byte*>(array.data) + array.byte_offset, dtype,
                        dims(array.shape), dims(array.strides), std::move(owner), device);
}

DType from_dlpack(nb::dlpack::dtype theirs, const std::string& name) {
  if (const std::optional<DType> dtype = find_dlpack_dtype(theirs)) return *dtype;
  fail(PyExc_TypeError, name,
       "DLPack's type " + std::to_string(theirs.code) + " of " + std::to_string(theirs.bits) +
           " bits is not supported");
}

void destroy_if_unused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kUnused) == 0) return;
  auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kUnused));
  managed->deleter(managed);
}

}  // namespace

bool is_on_cuda(nb::handle object) {
  if (PyType_Check(object.ptr()) || !nb::hasattr(object, "__dlpack_device__")) return false;
  const nb::object type = object.attr("__dlpack_device__")()[0];
  return type.equal(nb::int_(kCuda)) || type.equal(nb::int_(kCudaManaged));
}

Tensor import_dlpack(nb::handle object, const std::string& name) {
  // The capsule is never renamed, so it frees the array when it goes.
  const nb::object capsule = object.attr("__dlpack__")(nb::arg("stream") = kDefaultStream);
  const auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kUnused));
  if (managed == nullptr) throw nb::python_error();
  const nb::dlpack::dltensor& array = managed->array;
  return borrow_described(array, from_dlpack(array.dtype, name), owner_of(capsule),
                          {Device::Kind::cuda, array.device.device_id});
}

Describer::Describer(nb::handle capsule) {
  constexpr const char* kName = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return;
  const auto* table = static_cast<ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (table != nullptr && table->major_version != 1) table = table->older;
  if (table != nullptr) describe_ = table->describe;
}

std::optional<Tensor> Describer::operator()(nb::handle array) const {
  nb::dlpack::dltensor described;
  if (describe_(array.ptr(), &described) != 0) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<DType> dtype = find_dlpack_dtype(described.dtype);
  if (!dtype || described.device.device_type != kCpu) return std::nullopt;
  return borrow_described(described, *dtype, nullptr, {});
}

nb::object export_dlpack(const Tensor& tensor, const nb::kwargs& options) {
  const Device device = tensor.device();
  const auto option = [&](const char* name) { return options.attr("get")(name); };
  const nb::object wanted = option("dl_device");
  if (device.kind != Device::Kind::cuda ||
      (!wanted.is_none() && !wanted.equal(dlpack_device(device)))) {
    fail(PyExc_BufferError, "Tensor",
         "it is on " + name_of(device) + "; copy it with to('cpu') first");
  }
  const bool copies = option("copy").is(Py_True);
  if (tensor.read_only() && !copies) fail(PyExc_BufferError, "Tensor", "it is read-only");

  auto exported = std::make_unique<Exported>(Exported{{}, copies ? ops::clone(tensor) : tensor});
  const nb::object given = option("stream");
  const auto stream = given.is_none() ? kDefaultStream : nb::cast<std::intptr_t>(given);
  if (stream != kNoStream) make_stream_wait(device, reinterpret_cast<void*>(stream));
  const Tensor& own = exported->tensor;
  exported->managed = {{own.data(),
                        {kCuda, device.index},
                        own.rank(),
                        to_dlpack(own.dtype()),
                        const_cast<std::int64_t*>(own.shape().data()),
                        const_cast<std::int64_t*>(own.strides().data())},
                       exported.get(),
                       [](Managed* self) { delete static_cast<Exported*>(self->context); }};
  nb::object capsule = checked(PyCapsule_New(&exported->managed, kUnused, destroy_if_unused));
  static_cast<void>(
      exported.release());  // NOLINT(bugprone-unused-return-value): the capsule has it
  return capsule;
}

nb::tuple dlpack_device(Device device) {
  return nb::make_tuple(std::array{kCpu, kCuda, kOpenCl}.at(static_cast<int>(device.kind)),
                        device.index);
}

}  // namespace einsmith::python
