// TAPP's functions, each of which checks its handles and converts its arguments.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "objects.h"
#include "product.h"

using namespace einsmith;
using namespace einsmith::tapp;

namespace {

struct Handle final : Object {};
struct Executor final : Object {};

struct Info final : Object {
  DType dtype = DType::f64;
  std::vector<std::int64_t> extents;
  std::vector<std::int64_t> strides;

  void resize(int modes) {
    if (modes < 0 || modes > 64)
      refuse("there are " + std::to_string(modes) + " modes, but may be from 0 to 64");
    extents.resize(modes, 1);
    strides.resize(modes, 0);
  }
};

void fill(std::vector<std::int64_t>& own, const std::int64_t* given, const char* name) {
  if (!own.empty()) std::copy_n(&not_null(given, name), own.size(), own.begin());
}

void set_extents(Info& info, const std::int64_t* given) {
  std::vector<std::int64_t> extents = info.extents;
  fill(extents, given, "extents");
  static_cast<void>(Tensor::placeholder(Dims(std::span<const std::int64_t>(extents)),
                                        info.dtype));  // which checks them
  info.extents = extents;
}

template <class Kind>
TAPP_error create(std::intptr_t* result) {
  return guarded([&] {
    std::intptr_t& place = not_null(result, "the place for the result");
    place = add(std::make_shared<Kind>());
  });
}

template <class Kind>
TAPP_error destroy(std::intptr_t number) {
  return guarded([&] {
    find<Kind>(number, "the object to destroy");
    tapp::remove(number);
  });
}

void copy_out(TAPP_tensor_info info, std::vector<std::int64_t> Info::*list, std::int64_t* result) {
  const auto own = std::dynamic_pointer_cast<Info>(find_any(info));
  if (own && result != nullptr) std::ranges::copy(*own.*list, result);
}

Operand operand_of(const char* name, TAPP_element_op op, TAPP_tensor_info info,
                   const std::int64_t* labels) {
  if (op != TAPP_IDENTITY && op != TAPP_CONJUGATE)
    refuse(std::string("the operator of ") + name + " is " + std::to_string(op));
  const std::shared_ptr<const Info> own = find<Info>(info, name);
  Operand operand{
      Tensor::placeholder(Dims(std::span(own->extents)), own->dtype, Dims(std::span(own->strides))),
      own->extents, op == TAPP_CONJUGATE};
  fill(operand.labels, labels, "a list of labels");
  return operand;
}

}  // namespace

TAPP_error TAPP_create_handle(TAPP_handle* handle) { return create<Handle>(handle); }
TAPP_error TAPP_destroy_handle(TAPP_handle handle) { return destroy<Handle>(handle); }
TAPP_error TAPP_create_executor(TAPP_executor* executor) { return create<Executor>(executor); }
TAPP_error TAPP_destroy_executor(TAPP_executor executor) { return destroy<Executor>(executor); }
TAPP_error TAPP_destroy_tensor_info(TAPP_tensor_info info) { return destroy<Info>(info); }
TAPP_error TAPP_destroy_tensor_product(TAPP_tensor_product plan) { return destroy<Product>(plan); }

// A call is over when it returns, so every status is 0, and one that is never destroyed is no leak.
TAPP_error TAPP_destroy_status(TAPP_status status) {
  return guarded([&] {
    if (status != 0) refuse("the status is " + std::to_string(status) + ", which no call gave");
  });
}

TAPP_error TAPP_create_tensor_info(TAPP_tensor_info* info, TAPP_datatype type, int modes,
                                   const int64_t* extents, const int64_t* strides) {
  return guarded([&] {
    constexpr std::array kTypes = {DType::f32,  DType::f64, DType::c64,
                                   DType::c128, DType::f16, DType::bf16};
    if (type < 0 || type >= std::ssize(kTypes))
      refuse("there is no data type " + std::to_string(type));
    TAPP_tensor_info& place = not_null(info, "the place for the result");
    auto own = std::make_shared<Info>();
    own->dtype = kTypes[type];
    own->resize(modes);
    set_extents(*own, extents);
    fill(own->strides, strides, "strides");
    place = add(std::move(own));
  });
}

int TAPP_get_nmodes(TAPP_tensor_info info) {
  const auto own = std::dynamic_pointer_cast<Info>(find_any(info));
  return own ? static_cast<int>(own->extents.size()) : -1;
}

void TAPP_get_extents(TAPP_tensor_info info, int64_t* extents) {
  copy_out(info, &Info::extents, extents);
}
void TAPP_get_strides(TAPP_tensor_info info, int64_t* strides) {
  copy_out(info, &Info::strides, strides);
}

TAPP_error TAPP_set_nmodes(TAPP_tensor_info info, int modes) {
  return guarded([&] { find<Info>(info, "info")->resize(modes); });
}

TAPP_error TAPP_set_extents(TAPP_tensor_info info, const int64_t* extents) {
  return guarded([&] { set_extents(*find<Info>(info, "info"), extents); });
}

TAPP_error TAPP_set_strides(TAPP_tensor_info info, const int64_t* strides) {
  return guarded([&] { fill(find<Info>(info, "info")->strides, strides, "strides"); });
}

TAPP_error TAPP_create_tensor_product(
    TAPP_tensor_product* plan, TAPP_handle /*handle*/, TAPP_element_op op_a, TAPP_tensor_info a,
    const int64_t* labels_a, TAPP_element_op op_b, TAPP_tensor_info b, const int64_t* labels_b,
    TAPP_element_op op_c, TAPP_tensor_info c, const int64_t* labels_c, TAPP_element_op op_d,
    TAPP_tensor_info d, const int64_t* labels_d, TAPP_prectype precision) {
  return guarded([&] {
    if (precision < TAPP_DEFAULT_PREC || precision > TAPP_BF16BF16_ACCUM_F32)
      refuse("there is no precision " + std::to_string(precision));
    TAPP_tensor_product& place = not_null(plan, "the place for the result");
    place = add(std::make_shared<Product>(
        std::array{operand_of("A", op_a, a, labels_a), operand_of("B", op_b, b, labels_b),
                   operand_of("C", op_c, c, labels_c), operand_of("D", op_d, d, labels_d)},
        precision == TAPP_F64F64_ACCUM_F64 || precision == TAPP_C64));
  });
}

TAPP_error TAPP_execute_product(TAPP_tensor_product plan, TAPP_executor executor,
                                TAPP_status* status, const void* alpha, const void* a,
                                const void* b, const void* beta, const void* c, void* d) {
  return TAPP_execute_batched_product(plan, executor, status, 1, alpha, &a, &b, beta, &c, &d);
}

TAPP_error TAPP_execute_batched_product(TAPP_tensor_product plan, TAPP_executor /*executor*/,
                                        TAPP_status* status, int count, const void* alpha,
                                        const void** a, const void** b, const void* beta,
                                        const void** c, void** d) {
  return guarded([&] {
    if (status != nullptr) *status = 0;
    if (count < 0) refuse("the count is " + std::to_string(count));
    const std::shared_ptr<const Product> product = find<Product>(plan, "the plan");
    const auto member = [&](int n) {
      const auto of = [n](const void* const* list) { return list == nullptr ? nullptr : list[n]; };
      return std::array{of(a), of(b), of(c), of(d)};
    };
    for (int n = 0; n < count; ++n) product->check(alpha, beta, member(n));
    for (int n = 0; n < count; ++n) product->run(alpha, beta, member(n));
  });
}
