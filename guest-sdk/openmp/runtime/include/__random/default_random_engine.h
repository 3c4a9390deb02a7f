// The standard does not specify this engine, or how the distributions draw numbers. A seeded program should generate
// the same input here as natively, so the headers in this folder reproduce libstdc++'s results.
#pragma once

#include <__random/linear_congruential_engine.h>

_LIBCPP_BEGIN_NAMESPACE_STD
typedef minstd_rand0 default_random_engine;
_LIBCPP_END_NAMESPACE_STD
