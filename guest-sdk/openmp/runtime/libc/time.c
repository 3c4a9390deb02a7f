/* Clocks, sleep and the calendar, which Emscripten's libc leaves to JavaScript. Local time is UTC. */
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <time.h>
#include <wasi/api.h>

#include "../guest/deferred.h"
#include "futex.h"
#include "musl.h"
#include "pthreads.h"

enum { NANOSECONDS = 1000000000, TICKS = 100, DAY = 86400, DAYS_IN_400_YEARS = 146097 };

static __wasi_clockid_t clock_of(clockid_t clock) {
  switch (clock) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE: return __WASI_CLOCKID_REALTIME;
    case CLOCK_PROCESS_CPUTIME_ID: return __WASI_CLOCKID_PROCESS_CPUTIME_ID;
    case CLOCK_THREAD_CPUTIME_ID: return __WASI_CLOCKID_THREAD_CPUTIME_ID;
    default: return __WASI_CLOCKID_MONOTONIC;
  }
}

static int give(int error, const __wasi_timestamp_t *time, struct timespec *result) {
  if (error) return errno = error, -1;
  if (result) *result = (struct timespec){*time / NANOSECONDS, *time % NANOSECONDS};
  return 0;
}

int __clock_gettime(clockid_t clock, struct timespec *result) {
  offhost_settle();
  __wasi_timestamp_t time;
  return give(__wasi_clock_time_get(clock_of(clock), 1, &time), &time, result);
}

int clock_getres(clockid_t clock, struct timespec *result) {
  __wasi_timestamp_t time;
  return give(__wasi_clock_res_get(clock_of(clock), &time), &time, result);
}

static int64_t nanoseconds_of(const struct timespec *time) {
  return time->tv_sec < INT64_MAX / NANOSECONDS ? time->tv_sec * NANOSECONDS + time->tv_nsec : INT64_MAX;
}

/* Sleeps on the word that `pthread_cancel` sets, because a sleep is a cancellation point. */
static void sleep_unless_cancelled(clockid_t clock, int flags, int64_t nanoseconds) {
  struct timespec now;
  clockid_t reference = flags & TIMER_ABSTIME ? clock : CLOCK_MONOTONIC;
  __clock_gettime(reference, &now);
  int64_t end = nanoseconds;
  if (!(flags & TIMER_ABSTIME) && __builtin_add_overflow(nanoseconds_of(&now), nanoseconds, &end)) end = INT64_MAX;
  for (volatile int *cancel = &pthread_self()->cancel;; __clock_gettime(reference, &now)) {
    int seen = *cancel;
    pthread_testcancel();
    if (nanoseconds_of(&now) >= end) return;
    offhost_futex_wait(cancel, seen, end - nanoseconds_of(&now));
  }
}

int __clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *) {
  if (time->tv_sec < 0 || time->tv_nsec < 0 || time->tv_nsec >= NANOSECONDS) return EINVAL;
  offhost_settle();
  if (!offhost_is_first_thread()) return sleep_unless_cancelled(clock, flags, nanoseconds_of(time)), 0;
  __wasi_subscription_t alarm = {
      .type = __WASI_EVENTTYPE_CLOCK,
      .u.clock = {.id = clock_of(clock),
                  .timeout = nanoseconds_of(time),
                  .flags = flags & TIMER_ABSTIME ? __WASI_SUBCLOCKFLAGS_SUBSCRIPTION_CLOCK_ABSTIME : 0}};
  __wasi_event_t event;
  size_t count;
  return __wasi_poll_oneoff(&alarm, &event, 1, &count);
}

__attribute__((alias("__clock_gettime"))) int clock_gettime(clockid_t, struct timespec *);
__attribute__((alias("__clock_nanosleep"))) int clock_nanosleep(clockid_t, int, const struct timespec *,
                                                                struct timespec *);

/* All CPU time counts as the user's. A guest has no children. */
int __syscall_getrusage(int who, intptr_t result) {
  if (who == RUSAGE_CHILDREN) return *(struct rusage *)result = (struct rusage){}, 0;
  if (who != RUSAGE_SELF && who != RUSAGE_THREAD) return -EINVAL;
  struct timespec time;
  __clock_gettime(who == RUSAGE_SELF ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_THREAD_CPUTIME_ID, &time);
  *(struct rusage *)result =
      (struct rusage){.ru_utime = {time.tv_sec, time.tv_nsec / 1000}, .ru_maxrss = __builtin_wasm_memory_size(0) * 64};
  return 0;
}

static clock_t ticks_of(clockid_t clock) {
  struct timespec time;
  __clock_gettime(clock, &time);
  return time.tv_sec * TICKS + time.tv_nsec / (NANOSECONDS / TICKS);
}

/* Emscripten's `times` returns zeros. It is not weak and shares its object with other functions, so the link wraps
 * it. */
clock_t __wrap_times(struct tms *result) {
  if (result) *result = (struct tms){.tms_utime = ticks_of(CLOCK_PROCESS_CPUTIME_ID)};
  return ticks_of(CLOCK_MONOTONIC);
}

static long long floor_divide(long long a, long long b) { return a / b - (a % b < 0); }

/* Returns the days from 1970 to the start of a month. Month 0 is January 1900. */
static long long days_before(long long month) {
  // In a year that starts in March, the leap day comes last.
  long long year = 1900 + floor_divide(month - 2, 12), since_march = month - 2 - (year - 1900) * 12;
  long long leap_days = floor_divide(year, 4) - floor_divide(year, 100) + floor_divide(year, 400);
  return year * 365 + leap_days + (since_march * 153 + 2) / 5 - 719468;
}

void _gmtime_js(time_t time, struct tm *date) {
  long long days = floor_divide(time, DAY), second = time - days * DAY;
  long long month = 70 * 12 + floor_divide(days * 400 * 12, DAYS_IN_400_YEARS) + 1;
  while (days_before(month) > days) month--;
  long long year = floor_divide(month, 12);
  *date = (struct tm){.tm_sec = second % 60,
                      .tm_min = second / 60 % 60,
                      .tm_hour = second / 3600,
                      .tm_mday = days - days_before(month) + 1,
                      .tm_mon = month - year * 12,
                      .tm_year = year,
                      .tm_wday = ((days + 4) % 7 + 7) % 7,
                      .tm_yday = days - days_before(year * 12),
                      .tm_zone = "UTC"};
}

time_t _timegm_js(struct tm *date) {
  long long days = days_before(date->tm_year * 12LL + date->tm_mon) + date->tm_mday - 1;
  time_t time = days * DAY + date->tm_hour * 3600LL + date->tm_min * 60LL + date->tm_sec;
  _gmtime_js(time, date);
  return time;
}

void _localtime_js(time_t time, struct tm *date) { _gmtime_js(time, date); }
time_t _mktime_js(struct tm *date) { return _timegm_js(date); }

void _tzset_js(long *offset, int *has_summer_time, char *name, char *summer_name) {
  *offset = *has_summer_time = 0;
  strcpy(name, "UTC"), strcpy(summer_name, "UTC");
}
