/* WebAssembly always rounds to nearest, and has no flags for floating-point exceptions. */
#include <fenv.h>
#include <stdbool.h>
#include <stdio.h>

/* The flags that the program has raised with `feraiseexcept`. */
static int raised;

/* Few programs check what these functions return, so the first failure of each prints a warning. */
static void say_once(bool *is_said, const char *message) {
  if (!*is_said) fprintf(stderr, "offhost: %s. In a target region it works\n", message);
  *is_said = true;
}

int fegetround(void) { return FE_TONEAREST; }

int __fesetround(int mode) {
  static bool is_said;
  if (mode == FE_TONEAREST) return 0;
  say_once(&is_said, "`fesetround` fails, since the host's side always rounds to nearest");
  return -1;
}

int fetestexcept(int flags) {
  static bool is_said;
  if (flags & ~raised) say_once(&is_said, "`fetestexcept` cannot see what arithmetic raises on the host's side");
  return raised & flags;
}

int feraiseexcept(int flags) { return raised |= flags & FE_ALL_EXCEPT, 0; }
int feclearexcept(int flags) { return raised &= ~flags, 0; }
int fegetenv(fenv_t *environment) { return *environment = (fenv_t){.__status_word = raised}, 0; }

int fesetenv(const fenv_t *environment) {
  raised = environment == FE_DFL_ENV ? 0 : environment->__status_word;
  return 0;
}
