#include <gmock/gmock.h>
#include <tapp.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "support/reference_step.h"

namespace einsmith::testing {
namespace {

using Complex = std::complex<double>;
using Labels = std::vector<std::int64_t>;
using ::testing::HasSubstr;

constexpr std::array kTypes = {DType::f32,  DType::f64, DType::c64,
                               DType::c128, DType::f16, DType::bf16};

std::string explained(TAPP_error error) {
  std::string text(TAPP_explain_error(error, 0, nullptr), ' ');
  EXPECT_EQ(TAPP_explain_error(error, text.size() + 1, text.data()), text.size());
  return text;
}

/// Small whole numbers, with gaps between them and some axes reversed.
class Array {
 public:
  Array(TAPP_datatype type, Labels own, const std::map<std::int64_t, std::int64_t>& sizes,
        std::mt19937& random)
      : labels(std::move(own)), dtype_(kTypes[type]) {
    Labels extents;
    std::int64_t length = 1;
    for (const std::int64_t label : labels) {
      const std::int64_t extent = extents.emplace_back(sizes.at(label));
      const bool is_reversed = random() % 4 == 0;
      strides_.push_back(is_reversed ? -length : length);
      origin_ += is_reversed ? length * (extent - 1) : 0;
      length = length * extent + static_cast<int>(random() % 2);
    }
    bytes_.resize(length * size_of(dtype_));
    for (std::size_t place = 0; place < bytes_.size(); place += size_of(dtype_)) {
      reference::store(&bytes_[place], dtype_,
                       {.real = static_cast<double>(random() % 3) - 1,
                        .imag = static_cast<double>(random() % 3) - 1});
    }
    EXPECT_EQ(TAPP_create_tensor_info(&info, type, static_cast<int>(labels.size()), extents.data(),
                                      strides_.data()),
              0);
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() { EXPECT_EQ(TAPP_destroy_tensor_info(info), 0); }

  std::byte* data() { return &bytes_[origin_ * size_of(dtype_)]; }

  Complex at(const std::map<std::int64_t, std::int64_t>& index, bool is_conjugated = false) {
    std::int64_t offset = 0;
    for (std::size_t n = 0; n < labels.size(); ++n) offset += index.at(labels[n]) * strides_[n];
    const reference::Value value = reference::load(data() + offset * size_of(dtype_), dtype_);
    return {value.real, is_conjugated ? -value.imag : value.imag};
  }

  Labels labels;
  TAPP_tensor_info info = 0;

 private:
  DType dtype_;
  Labels strides_;
  std::int64_t origin_ = 0;
  std::vector<std::byte> bytes_;
};

/// Calls `visit` for each value of the labels.
void for_each(const Labels& labels, const std::map<std::int64_t, std::int64_t>& sizes,
              std::map<std::int64_t, std::int64_t>& index, const std::function<void()>& visit,
              std::size_t from = 0) {
  if (from == labels.size()) return visit();
  for (std::int64_t& n = index[labels[from]] = 0; n < sizes.at(labels[from]); ++n)
    for_each(labels, sizes, index, visit, from + 1);
}

TEST(Tapp, RandomProductsEqualPlainLoops) {
  for (int seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::map<std::int64_t, std::int64_t> sizes;
    std::array<Labels, 3> lists;
    Labels summed;
    for (const std::int64_t label : Labels{-7, 0, 'i', std::int64_t{1} << 40}) {
      sizes[label] = 1 + static_cast<int>(random() % 3);
      const unsigned places = random() % 8;
      for (int n = 0; n < 3; ++n)
        lists[n].insert(lists[n].end(), (places >> n & 1) * (n == 0 && seed % 9 == 0 ? 2 : 1),
                        label);
      if (places > 0 && places < 4) summed.push_back(label);
    }
    const auto type = [&] { return static_cast<int>(seed % 3 == 0 ? random() % 6 : seed % 7 % 6); };
    const auto shuffled = [&](Labels labels) {
      return std::ranges::shuffle(labels, random), labels;
    };
    const int result_type = type();
    Array a(type(), shuffled(lists[0]), sizes, random);
    Array b(type(), shuffled(lists[1]), sizes, random);
    Array c(type(), shuffled(lists[2]), sizes, random);
    Array d(result_type, lists[2], sizes, random);
    Array alpha(result_type, {}, sizes, random);
    Array beta(result_type, {}, sizes, random);
    const auto op = [conjugates = random()](int n) {
      return static_cast<int>(conjugates >> n & 1);
    };

    TAPP_tensor_product plan = 0;
    TAPP_error error = TAPP_create_tensor_product(
        &plan, 0, op(0), a.info, a.labels.data(), op(1), b.info, b.labels.data(), op(2), c.info,
        c.labels.data(), op(3), d.info, d.labels.data(),
        seed % 5 == 0 ? TAPP_F64F64_ACCUM_F64 : TAPP_DEFAULT_PREC);
    if (error == 0)
      error = TAPP_execute_product(plan, 0, nullptr, alpha.data(), a.data(), b.data(), beta.data(),
                                   c.data(), d.data());
    ASSERT_EQ(error, 0) << "seed " << seed << ": " << explained(error);
    EXPECT_EQ(TAPP_destroy_tensor_product(plan), 0);

    std::map<std::int64_t, std::int64_t> index;
    for_each(d.labels, sizes, index, [&] {
      Complex sum = 0;
      for_each(summed, sizes, index,
               [&] { sum += a.at(index, op(0) != 0) * b.at(index, op(1) != 0); });
      const Complex wanted = alpha.at({}) * sum + beta.at({}) * c.at(index, op(2) != 0);
      ASSERT_EQ(d.at(index, op(3) != 0),
                core::is_complex(kTypes[result_type]) ? wanted : wanted.real())
          << "seed " << seed;
    });
  }
}

class Vectors : public ::testing::Test {
 protected:
  TAPP_tensor_info vector(std::int64_t extent, std::int64_t stride) {
    EXPECT_EQ(TAPP_create_tensor_info(&infos_.emplace_back(), TAPP_F64, 1, &extent, &stride), 0);
    return infos_.back();
  }
  TAPP_error create(TAPP_tensor_info a, TAPP_tensor_info d) {
    const std::int64_t label = 'i';
    return TAPP_create_tensor_product(&plan, 0, 0, a, &label, 0, a, &label, 0, d, &label, 0, d,
                                      &label, TAPP_DEFAULT_PREC);
  }
  void TearDown() override {
    std::ranges::for_each(infos_, TAPP_destroy_tensor_info);
    TAPP_destroy_tensor_product(plan);
  }

  TAPP_tensor_product plan = 0;

 private:
  std::vector<TAPP_tensor_info> infos_;
};

TEST_F(Vectors, ABatchIsCheckedWholeAndAZeroScalarReadsNothing) {
  ASSERT_EQ(create(vector(2, 1), vector(2, 1)), 0);
  const std::array<double, 4> x = {1, 2, 3, 4};
  std::array<double, 4> y = {NAN, NAN, 7, 7};
  const double one = 1;
  const double zero = -0.0;
  std::array<const void*, 2> inputs = {x.data(), nullptr};
  std::array<void*, 2> outputs = {y.data(), &y[2]};
  TAPP_status status = 99;
  TAPP_executor executor = 0;
  ASSERT_EQ(TAPP_create_executor(&executor), 0);
  const auto run = [&](const double& alpha, const double& beta) {
    return TAPP_execute_batched_product(plan, executor, &status, 2, &alpha, inputs.data(),
                                        inputs.data(), &beta, nullptr, outputs.data());
  };
  EXPECT_EQ(explained(run(one, zero)), "A is a null pointer");
  EXPECT_TRUE(std::isnan(y[0]));
  EXPECT_EQ(run(zero, zero), 0);
  inputs[1] = &x[2];
  EXPECT_EQ(run(one, one), 0);
  EXPECT_THAT(y, ::testing::ElementsAre(1, 4, 9, 16));
  EXPECT_EQ(TAPP_destroy_status(status), 0);
  EXPECT_EQ(TAPP_destroy_executor(executor), 0);
}

TEST_F(Vectors, EmptyTensorsMayBeNull) {
  const std::int64_t label = 'i';
  const TAPP_tensor_info c = vector(0, 2);
  const TAPP_tensor_info d = vector(0, 1);
  ASSERT_EQ(TAPP_create_tensor_product(&plan, 0, 0, d, &label, 0, d, &label, 0, c, &label, 0, d,
                                       &label, TAPP_DEFAULT_PREC),
            0);
  const double one = 1;
  EXPECT_EQ(explained(TAPP_execute_product(plan, 0, nullptr, &one, nullptr, nullptr, &one, nullptr,
                                           nullptr)),
            "success");
}

TEST_F(Vectors, ErrorsHaveTheValues) {
  EXPECT_EQ(explained(create(vector(2, 1), vector(3, 1))), "label 105 is 2 in A and 3 in C");
  EXPECT_THAT(explained(create(vector(2, 1), vector(2, 0))), HasSubstr("D overlaps itself"));
  EXPECT_THAT(explained(create(12345678, vector(2, 1))),
              HasSubstr("A is 12345678, which is no live"));
  EXPECT_FALSE(TAPP_check_success(TAPP_destroy_executor(vector(2, 1))));
  const std::int64_t negative = -2;
  EXPECT_THAT(explained(TAPP_set_extents(vector(2, 1), &negative)), HasSubstr("(-2,)"));
  std::array<char, 4> cut{};
  EXPECT_EQ(TAPP_explain_error(0, cut.size(), cut.data()), 3);
  EXPECT_STREQ(cut.data(), "suc");
}

TEST_F(Vectors, InfosChangeAndObjectsKeepAttributes) {
  const TAPP_tensor_info info = vector(2, 1);
  std::array<std::int64_t, 2> values = {4, 5};
  EXPECT_EQ(TAPP_set_nmodes(info, 2), 0);
  EXPECT_EQ(TAPP_get_nmodes(info), 2);
  EXPECT_EQ(TAPP_set_strides(info, values.data()), 0);
  TAPP_get_extents(info, values.data());
  EXPECT_THAT(values, ::testing::ElementsAre(2, 1));
  TAPP_get_strides(info, values.data());
  EXPECT_THAT(values, ::testing::ElementsAre(4, 5));

  TAPP_handle handle = 0;
  void* value = nullptr;
  ASSERT_EQ(TAPP_create_handle(&handle), 0);
  EXPECT_EQ(TAPP_attr_set(handle, 3, &values) + TAPP_attr_get(handle, 3, &value), 0);
  EXPECT_EQ(value, &values);
  EXPECT_EQ(TAPP_attr_clear(handle, 3) + TAPP_attr_get(handle, 3, &value), 0);
  EXPECT_EQ(value, nullptr);
  EXPECT_EQ(TAPP_destroy_handle(handle), 0);
  EXPECT_NE(TAPP_destroy_handle(handle), 0);
}

}  // namespace
}  // namespace einsmith::testing
