// The standard leaves this engine open, and how the distributions beside it draw. A seeded program
// should make the input that it makes natively, so these files give what libstdc++ gives.
#pragma once

#include <__random/linear_congruential_engine.h>

_LIBCPP_BEGIN_NAMESPACE_STD
typedef minstd_rand0 default_random_engine;
_LIBCPP_END_NAMESPACE_STD
