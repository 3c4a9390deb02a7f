/* What the C test guests share. A check that fails ends the guest with its line. */
#include <offhost.h>

static oh_handle_t device, program;

#define EXPECT(...) expect((__VA_ARGS__), #__VA_ARGS__, __LINE__)
/* The call must fail with this status, and with each of the strings in its message. */
#define REFUSED(call, status, ...) refused((call), OH_STATUS_##status, (const char *[]){__VA_ARGS__, 0}, __LINE__)

#define ENTER(...) oh_map_enter(device, OH_DEFAULT_QUEUE, OH_LIST(__VA_ARGS__))
#define EXIT(...) oh_map_exit(device, OH_DEFAULT_QUEUE, OH_LIST(__VA_ARGS__))
#define ONE_THREAD(name, ...) \
  OH_RECORD(oh_launch_t, .kernel = kernel(name), .grid = {1, 1, 1}, .block = {1, 1, 1}, __VA_ARGS__)
#define LAUNCH(name, ...) oh_kernel_launch(device, OH_DEFAULT_QUEUE, &ONE_THREAD(name, __VA_ARGS__))

enum { ALLOC = 0, TO = OH_MAP_TO, FROM = OH_MAP_FROM, TOFROM = TO | FROM };

static void expect(bool holds, const char *what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: expected %s; the last message was: %s\n", line, what, oh_message());
  exit(1);
}

static void refused(oh_status_t status, oh_status_t wanted, const char **words, int line) {
  expect(status == wanted, "another status", line);
  for (; *words; words++) expect(strstr(oh_message(), *words), *words, line);
}

static oh_handle_t kernel(const char *name) {
  oh_handle_t found;
  OH_CHECK(oh_find_kernel(device, program, name, &found));
  return found;
}

static oh_mapping_info_t look_up(const void *begin, uint64_t length) {
  oh_mapping_info_t info = OH_RECORD(oh_mapping_info_t);
  OH_CHECK(oh_map_look_up(device, OH_ADDRESS(begin), length, &info));
  return info;
}

static bool table_is_empty(void) { return !look_up(0, UINT64_MAX).relation; }

static void open_device(void) {
  static const unsigned char image[] = {
#embed "kernels.offload"
  };
  OH_CHECK(oh_device_open(0, &device));
  OH_CHECK(oh_program_load(device, image, sizeof image, &program));
}

typedef struct {
  const char *name;
  void (*run)(void);
} Test;

#define TEST(name) {#name, name}

/* Runs the test that the argument names, or all, and prints the name of each that passes. */
static int run_tests(const Test *tests, size_t count, const char *only) {
  open_device();
  for (size_t i = 0; i < count; i++) {
    if (only && strcmp(only, tests[i].name)) continue;
    tests[i].run();
    expect(table_is_empty(), tests[i].name, __LINE__);
    printf("ok %s\n", tests[i].name);
  }
  return 0;
}
