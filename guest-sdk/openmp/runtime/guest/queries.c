/* The routines that describe and set the host's execution environment. */
#include <stdio.h>
#include <time.h>

#include "teams.h"

struct settings offhost_settings = {.threads = 1, .schedule = omp_sched_static, .allocator = omp_default_mem_alloc};

int32_t __kmpc_global_thread_num(const location_t *) { return 0; }

int omp_get_thread_num(void) { return 0; }
int omp_get_num_threads(void) { return 1; }
int omp_get_thread_limit(void) { return 1; }
int omp_get_teams_thread_limit(void) { return 1; }
void omp_set_teams_thread_limit(int) {}
int omp_get_num_procs(void) { return 1; }
int omp_get_max_threads(void) { return offhost_settings.threads; }
void omp_set_num_threads(int threads) { offhost_settings.threads = threads > 0 ? threads : 1; }
int omp_get_dynamic(void) { return 0; }
void omp_set_dynamic(int) {}

/* A region of one thread is never active. */
int omp_in_parallel(void) { return 0; }
int omp_get_active_level(void) { return 0; }
int omp_get_nested(void) { return 0; }
void omp_set_nested(int) {}
int omp_get_max_active_levels(void) { return 1; }
int omp_get_supported_active_levels(void) { return 1; }
void omp_set_max_active_levels(int) {}
int omp_get_level(void) { return offhost_region->level; }
int omp_get_ancestor_thread_num(int level) { return level >= 0 && level <= omp_get_level() ? 0 : -1; }
int omp_get_team_size(int level) { return level >= 0 && level <= omp_get_level() ? 1 : -1; }

void omp_set_schedule(omp_sched_t schedule, int chunk) {
  offhost_settings.schedule = schedule, offhost_settings.chunk = chunk;
}
void omp_get_schedule(omp_sched_t *schedule, int *chunk) {
  *schedule = offhost_settings.schedule, *chunk = offhost_settings.chunk;
}

/* A guest cannot see or choose its processor, so there are no places. */
omp_proc_bind_t omp_get_proc_bind(void) { return omp_proc_bind_false; }
int omp_get_num_places(void) { return 0; }
int omp_get_place_num(void) { return -1; }
int omp_get_place_num_procs(int) { return 0; }
void omp_get_place_proc_ids(int, int *) {}
int omp_get_partition_num_places(void) { return 0; }
void omp_get_partition_place_nums(int *) {}

int omp_get_max_task_priority(void) { return 0; }
int omp_get_cancellation(void) { return offhost_environment_is("OMP_CANCELLATION", "true"); }
int omp_control_tool(int, int, void *) { return omp_control_tool_notool; }

/* A soft pause may keep everything. A hard one is refused. */
int omp_pause_resource_all(omp_pause_resource_t kind) { return kind != omp_pause_soft; }
int omp_pause_resource(omp_pause_resource_t kind, int) { return omp_pause_resource_all(kind); }

static double seconds(int (*read)(clockid_t, struct timespec *)) {
  struct timespec time;
  read(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

double omp_get_wtime(void) { return seconds(clock_gettime); }
double omp_get_wtick(void) { return seconds(clock_getres); }

void omp_display_env(int) {
  fprintf(stderr,
          "OPENMP DISPLAY ENVIRONMENT BEGIN\n  _OPENMP='202011'\n  [host] OMP_THREAD_LIMIT='1'\n"
          "  [host] OMP_NUM_THREADS='%d'\n  [host] OMP_NUM_TEAMS='%d'\n  [host] OMP_CANCELLATION='%s'\n"
          "  [host] OMP_DEFAULT_DEVICE='%d'\nOPENMP DISPLAY ENVIRONMENT END\n",
          omp_get_max_threads(), omp_get_max_teams(), omp_get_cancellation() ? "TRUE" : "FALSE",
          omp_get_default_device());
}
