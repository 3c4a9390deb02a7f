// Shuffles as libstdc++ does: it swaps each element with one at or before it, and draws two positions at once if it
// can.
#pragma once

#include <__algorithm/iterator_operations.h>
#include <__random/uniform_int_distribution.h>

#define shuffle __libcpp_shuffle
#include_next <__algorithm/shuffle.h>
#undef shuffle

_LIBCPP_BEGIN_NAMESPACE_STD

template <class _Iterator, class _Engine>
void shuffle(_Iterator __first, _Iterator __last, _Engine &&__engine) {
  const uint64_t __count = __last - __first, __given = __engine.max() - __engine.min();
  const bool __draws_pairs = __count > 0 && __given / __count >= __count;
  for (uint64_t __next = 1; __next < __count; __next++) {
    // With an even count, the first draw is a single one.
    const bool __is_pair = __draws_pairs && (__count - __next) % 2 == 0;
    const uint64_t __later_places = __is_pair ? __next + 2 : 1;
    const uint64_t __draw = uniform_int_distribution<uint64_t>(0, (__next + 1) * __later_places - 1)(__engine);
    std::iter_swap(__first + __next, __first + __draw / __later_places);
    if (__is_pair) std::iter_swap(__first + ++__next, __first + __draw % __later_places);
  }
}

_LIBCPP_END_NAMESPACE_STD
