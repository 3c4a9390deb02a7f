/* Loops whose schedule is not static.
 *
 * The version in LLVM's runtime has a race in its set-up, and uses a barrier that the team's main thread may be waiting
 * at. Here the threads take the chunks round-robin, which `dynamic` and `guided` both allow. */

int omp_get_thread_num(void), omp_get_num_threads(void);
uint32_t __kmpc_get_hardware_thread_id_in_block(void);

enum { MOST_THREADS = 1024, SCHEDULE_KIND = 0xff, FIRST_ORDERED_SCHEDULE = 64 };

/* One thread's part of a loop. clang numbers the iterations with a step of 1. */
struct schedule {
  struct schedule *outer;
  uint64_t first, count, done, chunk, stride;
};

/* Each thread's innermost schedule. Shared memory is uninitialised, so the outermost `outer` is garbage, but it is
 * never followed. */
typedef struct schedule *schedule_pointer;
static __attribute__((address_space(3), loader_uninitialized)) schedule_pointer schedules[MOST_THREADS];
#define OWN_SCHEDULE schedules[__kmpc_get_hardware_thread_id_in_block()]

static void begin_schedule(int32_t kind, uint64_t first, uint64_t count, int64_t given_chunk) {
  uint64_t chunk = given_chunk < 1 ? 1 : given_chunk;
  // The first thread runs all of an `ordered` loop, so no thread has to wait for its turn.
  if (chunk > count || (kind & SCHEDULE_KIND) >= FIRST_ORDERED_SCHEDULE) chunk = count;
  struct schedule *schedule = malloc(sizeof *schedule);
  if (!schedule) __assert_fail("the device's heap has room for a loop's schedule", __FILE_NAME__, __LINE__, "");
  *schedule =
      (struct schedule){OWN_SCHEDULE, first, count, chunk * omp_get_thread_num(), chunk, chunk * omp_get_num_threads()};
  OWN_SCHEDULE = schedule;
}

static int32_t next_chunk(int32_t *is_last, uint64_t *lower, uint64_t *upper) {
  struct schedule *schedule = OWN_SCHEDULE;
  if (schedule->done >= schedule->count) return 0;
  uint64_t left = schedule->count - schedule->done;
  *is_last = left <= schedule->chunk;
  *lower = schedule->first + schedule->done, *upper = *lower + (*is_last ? left : schedule->chunk) - 1;
  schedule->done += schedule->stride;
  return 1;
}

void __kmpc_dispatch_deinit(void *, int32_t) {
  struct schedule *schedule = OWN_SCHEDULE;
  OWN_SCHEDULE = schedule->outer;
  free(schedule);
}

#define DISPATCH(suffix, index_t, step_t)                                                                  \
  void __kmpc_dispatch_init_##suffix(void *, int32_t, int32_t kind, index_t lower, index_t upper, step_t,  \
                                     step_t chunk) {                                                       \
    begin_schedule(kind, lower, upper < lower ? 0 : (uint64_t)upper - lower + 1, chunk);                   \
  }                                                                                                        \
  int32_t __kmpc_dispatch_next_##suffix(void *, int32_t, int32_t *is_last, index_t *lower, index_t *upper, \
                                        step_t *step) {                                                    \
    uint64_t first, last;                                                                                  \
    if (!next_chunk(is_last, &first, &last)) return 0;                                                     \
    return *lower = first, *upper = last, *step = 1;                                                       \
  }

DISPATCH(4, int32_t, int32_t)
DISPATCH(4u, uint32_t, int32_t)
DISPATCH(8, int64_t, int64_t)
DISPATCH(8u, uint64_t, int64_t)
