/* Programs take `PATH_MAX` from here. */
#include <limits.h>
