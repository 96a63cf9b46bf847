// Vectors of doubles that read like numbers in a formula. Highway includes this once for each
// target.

#if defined(EINSMITH_RANDOM_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef EINSMITH_RANDOM_LANES_INL_H
#undef EINSMITH_RANDOM_LANES_INL_H
#else
#define EINSMITH_RANDOM_LANES_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace einsmith::random::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::CappedTag<double, 8>;
using Mask = hn::Mask<Doubles>;
inline constexpr Doubles kDoubles;
inline constexpr std::size_t kLanes = hn::MaxLanes(kDoubles);

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Real {
  HWY_INLINE Real(hn::Vec<Doubles> vector) : lanes(vector) {}
  HWY_INLINE Real(double number) : lanes(hn::Set(kDoubles, number)) {}

  hn::Vec<Doubles> lanes;
};

HWY_INLINE Real load(const double* from) { return hn::LoadU(kDoubles, from); }
HWY_INLINE void store(Real x, double* to) { hn::StoreU(x.lanes, kDoubles, to); }

HWY_INLINE Real operator+(Real a, Real b) { return hn::Add(a.lanes, b.lanes); }
HWY_INLINE Real operator-(Real a, Real b) { return hn::Sub(a.lanes, b.lanes); }
HWY_INLINE Real operator*(Real a, Real b) { return hn::Mul(a.lanes, b.lanes); }
HWY_INLINE Real operator/(Real a, Real b) { return hn::Div(a.lanes, b.lanes); }
HWY_INLINE Real operator-(Real a) { return hn::Neg(a.lanes); }
HWY_INLINE Mask operator<(Real a, Real b) { return hn::Lt(a.lanes, b.lanes); }
HWY_INLINE Mask operator<=(Real a, Real b) { return hn::Le(a.lanes, b.lanes); }
HWY_INLINE Mask operator>(Real a, Real b) { return b < a; }
HWY_INLINE Mask operator>=(Real a, Real b) { return b <= a; }
HWY_INLINE Mask operator&&(Mask a, Mask b) { return hn::And(a, b); }
HWY_INLINE Mask operator||(Mask a, Mask b) { return hn::Or(a, b); }
HWY_INLINE Mask operator!(Mask a) { return hn::Not(a); }

HWY_INLINE bool any(Mask mask) { return !hn::AllFalse(kDoubles, mask); }
HWY_INLINE Real select(Mask mask, Real if_set, Real otherwise) {
  return hn::IfThenElse(mask, if_set.lanes, otherwise.lanes);
}
HWY_INLINE Real fma(Real a, Real b, Real c) { return hn::MulAdd(a.lanes, b.lanes, c.lanes); }
HWY_INLINE Real abs(Real x) { return hn::Abs(x.lanes); }
HWY_INLINE Real min(Real a, Real b) { return hn::Min(a.lanes, b.lanes); }
HWY_INLINE Real max(Real a, Real b) { return hn::Max(a.lanes, b.lanes); }
HWY_INLINE Real floor(Real x) { return hn::Floor(x.lanes); }
HWY_INLINE Real sqrt(Real x) { return hn::Sqrt(x.lanes); }
HWY_INLINE Real cos(Real x) { return hn::Cos(kDoubles, x.lanes); }
/// These two are only for finite arguments whose logarithm is finite.
HWY_INLINE Real log(Real x) { return hn::Log(kDoubles, x.lanes); }
HWY_INLINE Real log1p(Real x) { return hn::Log1p(kDoubles, x.lanes); }
/// For arguments up to 706.
HWY_INLINE Real exp(Real x) { return hn::Exp(kDoubles, x.lanes); }

/// The coefficients are from the constant term up.
template <std::size_t kCount>
HWY_INLINE Real polynomial(Real x, const std::array<double, kCount>& coefficients) {
  Real sum = coefficients.back();
  HWY_UNROLL(16)
  for (std::size_t n = 2; n <= kCount; ++n) sum = fma(sum, x, coefficients[kCount - n]);
  return sum;
}

}  // namespace einsmith::random::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
