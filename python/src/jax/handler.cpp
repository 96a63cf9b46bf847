#include "jax/handler.h"

#include <einsmith/compute.h>
#include <einsmith/einsum.h>
#include <einsmith/error.h>

#include <complex>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <span>
#include <string>
#include <vector>

#include "jax/description.h"

namespace einsmith::python {
namespace {

constexpr std::size_t kMostDescriptions = 4096;

/// Reading a description takes longer than a small call does.
std::shared_ptr<const DescribedCall> call_described_by(std::string_view description) {
  struct Cache {
    std::mutex mutex;
    std::map<std::string, std::shared_ptr<const DescribedCall>, std::less<>> calls;
  };
  static Cache& cache = *new Cache;  // XLA's threads may outlive the destructors of statics
  {
    const std::scoped_lock lock(cache.mutex);
    if (const auto found = cache.calls.find(description); found != cache.calls.end())
      return found->second;
  }
  auto call = std::make_shared<const DescribedCall>(read_description(description));
  const std::scoped_lock lock(cache.mutex);
  if (cache.calls.size() >= kMostDescriptions) cache.calls.clear();
  cache.calls.emplace(description, call);
  return call;
}

[[noreturn]] void refuse_frame(const std::string& what) {
  throw Error(ErrorCode::invalid_argument, "the custom call " + what);
}

DType dtype_of_element(xla::Element element) {
  using enum xla::Element;
  static const std::map<xla::Element, DType>& table = *new std::map<xla::Element, DType>{
      {pred, DType::boolean},
      {s8, DType::i8},
      {s16, DType::i16},
      {s32, DType::i32},
      {s64, DType::i64},
      {u8, DType::u8},
      {u16, DType::u16},
      {u32, DType::u32},
      {u64, DType::u64},
      {f16, DType::f16},
      {f32, DType::f32},
      {f64, DType::f64},
      {c64, DType::c64},
      {bf16, DType::bf16},
      {c128, DType::c128},
      {f8e5m2, DType::f8_e5m2},
      {f8e4m3fn, DType::f8_e4m3fn},
  };
  const auto found = table.find(element);
  if (found != table.end()) return found->second;
  refuse_frame("has a buffer of XLA's type " + std::to_string(static_cast<int>(element)));
}

Tensor borrow_buffer(const xla::Buffer& buffer) {
  // An empty buffer may have no address, which would make a placeholder of it.
  static std::complex<double> nothing;
  return Tensor::borrow(buffer.data != nullptr ? buffer.data : &nothing,
                        dtype_of_element(buffer.element),
                        std::span(buffer.sizes, static_cast<std::size_t>(buffer.rank)));
}

Tensor borrow_view(const xla::Buffer& buffer, const BufferView& view) {
  const Tensor whole = borrow_buffer(buffer);
  Tensor part = whole.view(view.shape, view.strides);
  std::int64_t last = 0;
  for (int axis = 0; axis < part.rank(); ++axis)
    last += (part.shape()[axis] - 1) * part.strides()[axis];
  if (part.size() > 0 && last >= whole.size()) refuse_frame("has too small an operand");
  return part;
}

std::string_view description_in(const xla::Attributes& attributes) {
  if (attributes.count != 1 || attributes.kinds[0] != xla::kStringAttribute)
    refuse_frame("must have one attribute, which is a string");
  const auto* text = static_cast<const xla::Text*>(attributes.values[0]);
  return {text->data, text->size};
}

std::vector<Argument> inputs_in(const xla::Buffers& operands, const DescribedCall& call) {
  std::vector<Argument> arguments;
  arguments.reserve(call.inputs.size() + call.results.size());
  std::int64_t next = 0;
  for (const auto& [name, source] : call.inputs) {
    if (const auto* view = std::get_if<BufferView>(&source)) {
      if (next == operands.count) refuse_frame("has too few operands");
      arguments.push_back({name, borrow_view(*operands.items[next++], *view)});
    } else if (const auto* zeros = std::get_if<Tensor>(&source)) {
      arguments.push_back({name, *zeros});
    } else {
      arguments.push_back({name, std::get<Number>(source)});
    }
  }
  return arguments;
}

void run_frame(const xla::Frame& frame) {
  const std::shared_ptr call = call_described_by(description_in(frame.attributes));
  if (frame.results.count != std::ssize(call->results)) refuse_frame("has other results");
  std::vector<Argument> arguments = inputs_in(frame.operands, *call);
  if (const std::string_view text = call->program.text(); !text.empty()) {
    // An einsum that is not derived goes the way of any other, which is shorter for small products.
    std::vector<Tensor> operands;
    operands.reserve(arguments.size());
    for (Argument& argument : arguments)
      operands.push_back(std::get<Tensor>(std::move(argument.value)));
    Options options = call->options;
    options.out = borrow_buffer(*frame.results.items[0]);
    einsum(text, operands, options);
    return;
  }
  for (std::size_t n = 0; n < call->results.size(); ++n)
    arguments.push_back({call->results[n], borrow_buffer(*frame.results.items[n])});
  compute_all(call->program, arguments, call->options);
}

xla::Status status_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::index:
      return xla::Status::out_of_range;
    case ErrorCode::out_of_memory:
      return xla::Status::resource_exhausted;
    case ErrorCode::unsupported:
      return xla::Status::unimplemented;
    case ErrorCode::interrupted:
      return xla::Status::cancelled;
    case ErrorCode::internal:
    case ErrorCode::device:
      return xla::Status::internal;
    default:
      return xla::Status::invalid_argument;
  }
}

xla::Failure* make_failure(const xla::Api& api, xla::Status status, const char* message) {
  xla::FailureRequest request{{sizeof(request), nullptr}, message, status};
  return api.make_failure(&request);
}

}  // namespace

xla::Failure* handle_xla_call(xla::Frame* frame) noexcept {
  if (xla::Extension* extension = frame->header.extension;
      extension != nullptr && extension->kind == xla::kMetadataExtension) {
    xla::Metadata& metadata = *reinterpret_cast<xla::MetadataRequest*>(extension)->metadata;
    metadata.version = {{sizeof(xla::Version), nullptr}, xla::kMajorVersion, xla::kMinorVersion};
    metadata.traits = 0;
    return nullptr;
  }
  try {
    run_frame(*frame);
    return nullptr;
  } catch (const Error& error) {
    return make_failure(*frame->api, status_for(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return make_failure(*frame->api, xla::Status::resource_exhausted, "einsmith: out of memory");
  } catch (const std::exception& error) {
    return make_failure(*frame->api, xla::Status::internal, error.what());
  }
}

}  // namespace einsmith::python
