#include "blas/cases.h"

#include <array>
#include <cstdlib>

namespace einsmith::blas::testing {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

}  // namespace

Plain Plain::with(Op op) const {
  if (op == Op::none) return *this;
  Plain result(columns, rows);
  for (Index j = 0; j < columns; ++j) {
    for (Index i = 0; i < rows; ++i) {
      result(j, i) = op == Op::adjoint ? std::conj((*this)(i, j)) : (*this)(i, j);
    }
  }
  return result;
}

Plain operator*(const Plain& a, const Plain& b) {
  Plain c(a.rows, b.columns);
  for (Index j = 0; j < c.columns; ++j) {
    for (Index k = 0; k < a.columns; ++k) {
      const Complex y = b(k, j);
      for (Index i = 0; i < c.rows; ++i) {
        const Complex x = a(i, k);
        c(i, j) += Complex(x.real() * y.real() - x.imag() * y.imag(),
                           x.real() * y.imag() + x.imag() * y.real());
      }
    }
  }
  return c;
}

Plain operator*(Complex factor, Plain a) {
  for (Complex& element : a.elements) element *= factor;
  return a;
}

Plain operator+(Plain a, const Plain& b) {
  for (std::size_t n = 0; n < a.elements.size(); ++n) a.elements[n] += b.elements.at(n);
  return a;
}

Memory::Memory(const Plain& values, Format format, int parts, int part_bytes, bool ends_at_guard)
    : rows_(values.rows),
      columns_(values.columns),
      format_(std::move(format)),
      parts_(parts),
      part_bytes_(part_bytes),
      buffer_(std::make_unique<einsmith::testing::GuardedBuffer>(format_.size * parts * part_bytes,
                                                                 ends_at_guard)) {
  spoil();
  for (Index j = 0; j < columns_; ++j) {
    for (Index i = 0; i < rows_; ++i) {
      if (const Index place = format_.place(i, j); place >= 0) set(place, values(i, j));
    }
  }
}

Complex Memory::get(Index place) const {
  const auto part = [&](Index n) -> double {
    return part_bytes_ == 4 ? static_cast<float*>(bytes())[n] : static_cast<double*>(bytes())[n];
  };
  return {part(place * parts_), parts_ == 2 ? part(place * 2 + 1) : 0};
}

void Memory::set(Index place, Complex value) {
  for (int part = 0; part < parts_; ++part) {
    const double number = part == 0 ? value.real() : value.imag();
    if (part_bytes_ == 4) {
      static_cast<float*>(bytes())[place * parts_ + part] = static_cast<float>(number);
    } else {
      static_cast<double*>(bytes())[place * parts_ + part] = number;
    }
  }
}

void Memory::spoil() {
  std::memset(bytes(), 0xff,
              format_.size * parts_ * part_bytes_);  // a NaN that no arithmetic makes
}

void Memory::spoil_imaginary_diagonal() {
  for (Index n = 0; n < rows_; ++n)
    set(format_.place(n, n), {get(format_.place(n, n)).real(), kNan});
}

Plain Memory::values() const {
  Plain result(rows_, columns_);
  for (Index j = 0; j < columns_; ++j) {
    for (Index i = 0; i < rows_; ++i) {
      if (const Index place = format_.place(i, j); place >= 0) result(i, j) = get(place);
    }
  }
  return result;
}

::testing::AssertionResult Memory::holds(const Plain& wanted, double tolerance) const {
  std::vector<bool> is_stored(format_.size);
  for (Index j = 0; j < columns_; ++j) {
    for (Index i = 0; i < rows_; ++i) {
      const Index place = format_.place(i, j);
      if (place < 0) continue;
      is_stored[place] = true;
      if (get(place) == wanted(i, j) || std::abs(get(place) - wanted(i, j)) <= tolerance) continue;
      return ::testing::AssertionFailure()
             << "(" << i << ", " << j << ") of " << rows_ << " by " << columns_ << " is "
             << get(place) << ", not " << wanted(i, j);
    }
  }
  const int size = parts_ * part_bytes_;
  for (Index byte = 0; byte < format_.size * size; ++byte) {
    if (is_stored[byte / size] || static_cast<std::uint8_t*>(bytes())[byte] == 0xff) continue;
    return ::testing::AssertionFailure() << "the gap at " << byte / size << " was written";
  }
  return ::testing::AssertionSuccess();
}

Draw::Draw(int seed, bool is_complex) : random_(seed), is_complex_(is_complex) {
  handle.layout = coin() ? Layout::row_major : Layout::column_major;
  uplo = coin() ? Fill::upper : Fill::lower;
  side = coin() ? Side::left : Side::right;
  diag = coin() ? Diag::unit : Diag::non_unit;
}

bool runs_slowly() {
  static const bool is_slow =
      info().target.starts_with("portable") || std::getenv("EINSMITH_TEST_BRIEFLY") != nullptr;
  return is_slow;
}

Index Draw::size(Index most) {
  if (runs_slowly()) most /= 3;
  return below(std::min(most, std::array<Index, 4>{5, 20, 70, most}[below(4)]) + 1);
}

Complex Draw::scalar() {
  const Complex value = std::array<Complex, 6>{0, 1, 1, -1, 2, {-2, 1}}[below(6)];
  return is_complex_ ? value : value.real();
}

Plain Draw::matrix(Index rows, Index columns) { return band(rows, columns, rows, columns); }

Plain Draw::band(Index rows, Index columns, Index under, Index over) {
  Plain result(rows, columns);
  for (Index j = 0; j < columns; ++j) {
    for (Index i = std::max<Index>(j - over, 0); i < std::min(rows, j + under + 1); ++i) {
      result(i, j) = {static_cast<double>(below(5) - 2),
                      is_complex_ ? static_cast<double>(below(5) - 2) : 0};
    }
  }
  return result;
}

Plain Draw::square(Index order, Index width, Structure structure, Fill part) {
  Plain result = band(order, order, width, 0);
  for (Index j = 0; j < order; ++j) {
    Complex& diagonal = result(j, j);
    if (structure == Structure::hermitian) diagonal = diagonal.real();
    if (structure == Structure::unit_triangular) diagonal = 1;
    if (structure == Structure::triangular) {
      diagonal = std::array<Complex, 4>{-1, 2, {0, 1}, {0, -2}}[below(is_complex_ ? 4 : 2)];
    }
    for (Index i = j + 1; i < order; ++i) {
      if (structure == Structure::symmetric) result(j, i) = result(i, j);
      if (structure == Structure::hermitian) result(j, i) = std::conj(result(i, j));
    }
  }
  return part == Fill::upper ? result.with(Op::transpose) : result;
}

Format Draw::vector(Index size) {
  const Index inc = std::array<Index, 6>{1, 1, 1, -1, 2, -3}[below(6)];
  return {size == 0 ? 0 : (size - 1) * std::abs(inc) + 1, inc,
          [=](Index i, Index /*j*/) { return (inc < 0 ? i - (size - 1) : i) * inc; }};
}

Format Draw::dense(Index rows, Index columns) {
  const bool by_rows = handle.layout == Layout::row_major;
  if (by_rows) std::swap(rows, columns);
  const Index ld = std::max<Index>(rows, 1) + std::array<Index, 5>{0, 0, 1, 5, 300}[below(5)];
  return {rows * columns == 0 ? 0 : (columns - 1) * ld + rows, ld,
          [=](Index i, Index j) { return by_rows ? j + i * ld : i + j * ld; }};
}

Format Draw::band_format(Index rows, Index columns, Index under, Index over) {
  const bool by_rows = handle.layout == Layout::row_major;
  const Index ld = under + over + 1 + below(2);
  return {(by_rows ? rows : columns) * ld, ld, [=](Index i, Index j) -> Index {
            if (i - j > under || j - i > over) return -1;
            return by_rows ? under + j - i + i * ld : over + i - j + j * ld;
          }};
}

Format Draw::triangle(Storage storage, Index order, Index width, Structure structure, Fill part) {
  const bool is_upper = part == Fill::upper;
  const bool by_rows = handle.layout == Layout::row_major;
  Format format = {order * (order + 1) / 2, 0, [=](Index i, Index j) {
                     if (by_rows) std::swap(i, j);
                     return is_upper != by_rows ? i + j * (j + 1) / 2
                                                : i + j * (2 * order - j - 1) / 2;
                   }};
  if (storage == Storage::dense) format = dense(order, order);
  if (storage == Storage::band) {
    format = band_format(order, order, is_upper ? 0 : width, is_upper ? width : 0);
  }
  format.place = [=, whole = format.place](Index i, Index j) -> Index {
    if (i == j ? structure == Structure::unit_triangular : (i < j) != is_upper) return -1;
    return whole(i, j);
  };
  return format;
}

}  // namespace einsmith::blas::testing
