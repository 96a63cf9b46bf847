#include "blas/kernels/emitter.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "blas/tuning.h"
#include "core/dtype_traits.h"
#include "cpu/kernels/lanes.h"
#include "cpu/target.h"

namespace einsmith::blas {
namespace {

constexpr int kBlockBytes = 16;

}  // namespace

Emitter::Emitter(DType type)
    : Builder(kernel_target().vector_bytes),
      real_type_(type == DType::f32 || type == DType::c64 ? DType::f32 : DType::f64),
      real_bytes_(size_of(real_type_)),
      element_bytes_(size_of(type)) {}

Vector Emitter::numbers(const std::function<double(int)>& value) {
  std::array<std::uint8_t, 64> bytes{};
  for (int n = 0; n < real_lanes(); ++n) {
    const double wide = value(n);
    const auto narrow = static_cast<float>(wide);
    std::memcpy(&bytes[n * real_bytes_],
                real_bytes_ == 4 ? static_cast<const void*>(&narrow) : &wide, real_bytes_);
  }
  return constant(std::span(bytes).first(vector_bytes()));
}

Vector Emitter::number(double value) {
  return numbers([value](int /*lane*/) { return value; });
}

Vector Emitter::pick(Vector a, Vector b, const std::function<int(int)>& source) {
  std::vector<int> sources(real_lanes());
  for (int n = 0; n < real_lanes(); ++n) sources[n] = source(n);
  return cpu::shuffle_elements(*this, real_bytes_, a, b, sources);
}

Vector Emitter::swap_parts(Vector a) {
  return pick(a, a, [](int n) { return n ^ 1; });
}

Vector Emitter::mask_of(int first, int end) {
  std::vector<std::uint8_t> mask(vector_bytes());
  std::fill(mask.begin() + first * element_bytes_, mask.begin() + end * element_bytes_, 0xff);
  return constant(mask);
}

Vector Emitter::padded(Vector a, int count) {
  return count == lanes() ? a : apply(Opcode::bit_or, a, mask_of(count, lanes()));
}

Vector Emitter::zeros_in(int first, int end) {
  if (first == 0 && end == lanes()) return zero();
  std::vector<std::uint8_t> bytes(vector_bytes(), 0xff);
  if (first < end) {
    std::fill(bytes.begin() + first * element_bytes_, bytes.begin() + end * element_bytes_, 0);
  }
  return constant(bytes);
}

Vector Emitter::negate_part(Vector a, int part) {
  return apply(Opcode::bit_xor, a, numbers([part](int n) { return n % 2 == part ? -0.0 : 0.0; }));
}

Factor Emitter::factor_of(Vector repeated_element) {
  if (!is_complex()) return {repeated_element, {}};
  const Vector both = repeated_element;
  return {pick(both, both, [](int n) { return n & ~1; }),
          negate_part(pick(both, both, [](int n) { return n | 1; }), 0)};
}

Factor Emitter::factor_at(Address address, bool conjugated) {
  if (!is_complex()) return {broadcast_real(address), {}};
  return {broadcast_real(address),
          negate_part(broadcast_real(address + real_bytes_), conjugated ? 1 : 0)};
}

Vector Emitter::times(Vector a, const Factor& factor) {
  const Vector product = multiply(a, factor.real);
  return factor.imaginary.valid() ? plus_product(product, swap_parts(a), factor.imaginary)
                                  : product;
}

Vector Emitter::plus_times(Vector c, Vector a, const Factor& factor) {
  const Vector sum = plus_product(c, a, factor.real);
  return factor.imaginary.valid() ? plus_product(sum, swap_parts(a), factor.imaginary) : sum;
}

Vector Emitter::join(Vector by_real, Vector by_imaginary, bool conjugates_x, bool conjugates_s) {
  // conj(x) s is the conjugate of x conj(s).
  const int negated = conjugates_x != conjugates_s ? 1 : 0;
  const Vector signs = numbers([negated](int n) { return n % 2 == negated ? -1.0 : 1.0; });
  return conjugate_if(conjugates_x, plus_product(by_real, swap_parts(by_imaginary), signs));
}

Vector Emitter::join_dot(Vector straight, Vector crossed, bool conjugates_x) {
  const auto parts_of = [&](int part) {
    return pick(straight, crossed, [&](int n) { return n % 2 * real_lanes() + (n & ~1) + part; });
  };
  const int negated = conjugates_x ? 1 : 0;
  return plus_product(parts_of(0), parts_of(1),
                      numbers([negated](int n) { return n % 2 == negated ? -1.0 : 1.0; }));
}

Vector Emitter::reduce(Opcode opcode, Vector a, int period) {
  for (int distance = real_lanes() / 2; distance >= period; distance /= 2) {
    a = apply(opcode, a, pick(a, a, [distance](int n) { return n ^ distance; }));
  }
  return a;
}

// Each round merges pairs of vectors: first within blocks, where shuffles are cheap, then across.
Vector Emitter::sum_each(std::vector<Vector> vectors) {
  const int count = real_lanes();
  const int block = kBlockBytes / real_bytes_;
  const auto merge = [&](int unit, int span) {
    // Of each `span` lanes, a's units of `unit` lanes are added in pairs, and then b's.
    const auto source = [=](int n, int which) {
      const int place = n % span;
      const int half = span / 2;
      const int at = place % half;
      return place / half * count + n / span * span + (at / unit * 2 + which) * unit + at % unit;
    };
    std::vector<Vector> merged;
    for (std::size_t n = 0; n < vectors.size(); n += 2) {
      const Vector a = vectors[n];
      const Vector b = vectors[std::min(n + 1, vectors.size() - 1)];
      merged.push_back(add(pick(a, b, [&](int lane) { return source(lane, 0); }),
                           pick(a, b, [&](int lane) { return source(lane, 1); })));
    }
    vectors = std::move(merged);
  };
  for (int left = block / parts(); left > 1; left /= 2) merge(parts(), block);
  for (int left = count / block; left > 1; left /= 2) merge(block, count);
  return vectors.front();
}

std::vector<Vector> Emitter::load_transposed(int item_bytes, int count, int items,
                                             const std::function<Address(int)>& sources) {
  const int side = kBlockBytes / item_bytes;
  const int bytes = items * item_bytes;
  if (items == 1 && side > 1) {
    Vector gathered = load(sources(0), bytes);
    for (int lane = 1; lane < count; ++lane) {
      gathered = insert(gathered, sources(lane), bytes, lane * bytes);
    }
    return {gathered};
  }
  std::vector<Vector> rows(side);
  for (int lane = 0; lane < count; ++lane) {
    Vector& row = rows[lane % side];
    const Address source = sources(lane);
    const int position = lane / side * kBlockBytes;
    if (lane < side) {
      row = load(source, bytes);
    } else if (items == 3) {
      row = insert(insert(row, source, 8, position), source + 8, 4, position + 8);
    } else {
      row = insert(row, source, bytes, position);
    }
  }
  for (int lane = count; lane < side; ++lane) rows[lane] = rows[0];
  std::vector<Vector> columns = transpose_blocks(std::move(rows));
  columns.resize(items);
  return columns;
}

std::vector<Vector> Emitter::transpose_blocks(std::vector<Vector> rows) {
  return rows.size() == 1 ? rows : cpu::transpose_blocks(*this, std::move(rows));
}

Columns::Columns(Emitter& emitter, Scalar first, Address stride, int count)
    : emitter_(emitter), bases_{first}, multiples_(1) {
  for (int n = 1; n < std::min(count, kPerBase); ++n) {
    multiples_.push_back(n == 1 ? emitter.load_word(stride)
                                : emitter.offset({multiples_[1], multiples_[n - 1]}));
  }
  for (int n = kPerBase; n < count; n += kPerBase) {
    bases_.push_back(emitter.offset({emitter.offset((*this)[n - 1]), multiples_[1]}));
  }
}

Columns::Columns(Emitter& emitter, Scalar first, std::int64_t stride)
    : emitter_(emitter), bases_{first}, known_stride_(stride) {}

Address Columns::operator[](int column) const {
  if (multiples_.empty()) return {bases_[0], {}, column * known_stride_};
  return {bases_[column / kPerBase], multiples_[column % kPerBase]};
}

}  // namespace einsmith::blas
