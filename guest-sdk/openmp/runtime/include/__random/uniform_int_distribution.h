// Draws as libstdc++ does, provided that the engine's range covers the distribution's.
#pragma once

#include <__random/is_valid.h>
#include <iosfwd>

#define uniform_int_distribution __libcpp_uniform_int_distribution
#include_next <__random/uniform_int_distribution.h>
#undef uniform_int_distribution

_LIBCPP_BEGIN_NAMESPACE_STD

template <class _Integer = int>
class uniform_int_distribution : public __libcpp_uniform_int_distribution<_Integer> {
  typedef __libcpp_uniform_int_distribution<_Integer> __base;

 public:
  typedef typename __base::param_type param_type;

  uniform_int_distribution() {}
  explicit uniform_int_distribution(_Integer __least, _Integer __most = numeric_limits<_Integer>::max())
      : __base(__least, __most) {}
  explicit uniform_int_distribution(const param_type &__range) : __base(__range) {}

  template <class _Engine>
  _Integer operator()(_Engine &__engine) {
    return (*this)(__engine, this->param());
  }

  template <class _Engine>
  _Integer operator()(_Engine &__engine, const param_type &__range) {
    const uint64_t __given = _Engine::max() - _Engine::min(), __wanted = uint64_t(__range.b()) - uint64_t(__range.a());
    if (sizeof(_Integer) > 8 || __wanted > __given) return __base::operator()(__engine, __range);
    if (__wanted == __given) return __range.a() + (__engine() - _Engine::min());
    return __range.a() + __below(__engine, __wanted + 1, __given);
  }

 private:
  template <class _Engine>
  static uint64_t __below(_Engine &__engine, uint64_t __count, uint64_t __given) {
    const bool __has_whole_word = __given == UINT32_MAX || __given == UINT64_MAX;
    for (;;) {
      uint64_t __draw = __engine() - _Engine::min();
      if (__has_whole_word) {
        // Lemire's method: take the high half of a product, and reject it if the low half would bias the result.
        __uint128_t __product = __uint128_t(__draw) * __count;
        uint64_t __low = __product & __given;
        if (__low >= __count || __low >= (-__count & __given) % __count)
          return __product >> __builtin_popcountl(__given);
      } else if (__draw / (__given / __count) < __count) {
        return __draw / (__given / __count);
      }
    }
  }
};

_LIBCPP_END_NAMESPACE_STD
