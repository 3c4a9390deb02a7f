// libc++ and libstdc++ generate the same pair of numbers at a time, but return them in opposite orders.
#pragma once

#include <__random/uniform_real_distribution.h>

#define normal_distribution __libcpp_normal_distribution
#include_next <__random/normal_distribution.h>
#undef normal_distribution

_LIBCPP_BEGIN_NAMESPACE_STD

template <class _Real = double>
class normal_distribution : public __libcpp_normal_distribution<_Real> {
  typedef __libcpp_normal_distribution<_Real> __base;
  _Real __kept;
  bool __has_kept;

 public:
  typedef typename __base::param_type param_type;

  normal_distribution() : __kept(), __has_kept() {}
  explicit normal_distribution(_Real __mean, _Real __deviation = 1)
      : __base(__mean, __deviation), __kept(), __has_kept() {}
  explicit normal_distribution(const param_type &__shape) : __base(__shape), __kept(), __has_kept() {}

  void reset() { __has_kept = false; }

  template <class _Engine>
  _Real operator()(_Engine &__engine) {
    return (*this)(__engine, this->param());
  }

  template <class _Engine>
  _Real operator()(_Engine &__engine, const param_type &__shape) {
    _Real __standard = __kept;
    if (!__has_kept) {
      __base __pair;
      __kept = __pair(__engine);
      __standard = __pair(__engine);
    }
    __has_kept = !__has_kept;
    return __standard * __shape.stddev() + __shape.mean();
  }
};

_LIBCPP_END_NAMESPACE_STD
