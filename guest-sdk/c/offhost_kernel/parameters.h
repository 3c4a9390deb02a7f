/* Walks the (type, name) pairs of OH_KERNEL. */
#pragma once

/* OH_EACH_(macro, kernel, (a, b), (c, d)) is macro(kernel, a, b) macro(kernel, c, d). */
#define OH_EACH_(macro, kernel, ...) __VA_OPT__(OH_RESCAN64_(OH_STEP_(macro, kernel, __VA_ARGS__)))
#define OH_STEP_(macro, kernel, pair, ...) \
  OH_APPLY_(macro, kernel, OH_OPEN_ pair) __VA_OPT__(OH_AGAIN_ OH_PARENS_(macro, kernel, __VA_ARGS__))
#define OH_APPLY_(macro, ...) macro(__VA_ARGS__)
#define OH_OPEN_(...) __VA_ARGS__
#define OH_AGAIN_() OH_STEP_
#define OH_PARENS_ ()
#define OH_RESCAN64_(...) OH_RESCAN16_(OH_RESCAN16_(OH_RESCAN16_(OH_RESCAN16_(__VA_ARGS__))))
#define OH_RESCAN16_(...) OH_RESCAN4_(OH_RESCAN4_(OH_RESCAN4_(OH_RESCAN4_(__VA_ARGS__))))
#define OH_RESCAN4_(...) OH_RESCAN_(OH_RESCAN_(OH_RESCAN_(__VA_ARGS__)))
#define OH_RESCAN_(...) __VA_ARGS__
#define OH_NEXT_PARAMETER_(kernel, type, name) , type name
