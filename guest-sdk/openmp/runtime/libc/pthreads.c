/* Starting and ending threads. Joining, detaching and all synchronisation are musl's own. */
#define _GNU_SOURCE
#include "pthreads.h"

#include <emscripten/heap.h>
#include <stddef.h>
#include <string.h>

#include "../guest/deferred.h"
#include "futex.h"
#include "heap.h"
#include "lock.h"
#include "musl.h"

/* The lowest bytes of every stack trap, also those of the first thread's. */
enum { GUARD_BYTES = 64 << 10, STACK_ALIGNMENT = 4096, FRAME_ALIGNMENT = 16 };

/* A program that asks for less has measured its needs with another libc. */
enum { LEAST_STACK_BYTES = 128 << 10 };

/* musl keeps flags in a lock's word, above the owner's identifier. */
enum { MOST_IDENTIFIERS = 1 << 29, OWNER_DIED = 1 << 30 };

enum { NAME_BYTES = 16 };

/* This is also the first thread's identifier. */
enum { PROCESS_IDENTIFIER = 42 };

/* One allocation holds a thread's guard, its stack, this record and its thread-local variables, in that order. */
struct thread {
  struct pthread musl;
  void *(*routine)(void *), *argument;
  /* offhost clears this once the thread no longer uses its stack. */
  volatile int is_running;
  struct thread *next_departed;
  char name[NAME_BYTES];
  void *key_values[PTHREAD_KEYS_MAX];
};

bool offhost_has_started_threads;

static struct thread first;
static _Thread_local struct thread *self;

/* This guards musl's ring of the live threads, and the three variables below. */
static pthread_mutex_t list_lock = UNLOCKED;
static volatile int other_count;
static unsigned started_count;
/* A detached thread cannot free the stack that it runs on, so it leaves that to the next `pthread_create`. */
static struct thread *departed;

int __syscall_getpid(void) { return PROCESS_IDENTIFIER; }
uintptr_t __get_tp(void) { return (uintptr_t)self; }
bool offhost_is_first_thread(void) { return self == &first; }
int _emscripten_thread_is_valid(pthread_t thread) { return thread->self == thread; }
void __tl_lock(void) { pthread_mutex_lock(&list_lock); }
void __tl_unlock(void) { pthread_mutex_unlock(&list_lock); }

static void set_up(struct thread *thread, int identifier, char *stack_end, size_t stack_bytes) {
  struct pthread *musl = &thread->musl;
  musl->self = musl->next = musl->prev = musl;
  musl->tid = identifier;
  musl->detach_state = DT_JOINABLE;
  musl->stack = stack_end, musl->stack_size = stack_bytes, musl->guard_size = GUARD_BYTES;
  musl->tsd = thread->key_values;
  musl->robust_list.head = &musl->robust_list.head;
  musl->locale = &libc.global_locale;
}

void offhost_adopt_first_thread(void) {
  // The stack is first in memory, so its end is also its size.
  extern char __stack_high[];
  size_t stack_bytes = (size_t)__stack_high - GUARD_BYTES;
  set_up(self = &first, PROCESS_IDENTIFIER, __stack_high, stack_bytes);
  __default_stacksize = stack_bytes < INT_MAX ? stack_bytes : INT_MAX;
}

static void enable_lock(FILE *stream) {
  if (stream->lock < 0) stream->lock = 0;
}

/* musl, the heap and the locks of lock.h all skip locking until now. */
static void enable_locks(void) {
  for (FILE *stream = *__ofl_lock(); stream; stream = stream->next) enable_lock(stream);
  __ofl_unlock();
  enable_lock(stdin), enable_lock(stdout), enable_lock(stderr);
  libc.threaded = libc.need_locks = offhost_has_started_threads = true;
}

static void add_to_list(struct pthread *thread) {
  HOLD(list_lock);
  thread->prev = &first.musl, thread->next = first.musl.next;
  thread->prev->next = thread->next->prev = thread;
  thread->tid = PROCESS_IDENTIFIER + 1 + started_count++ % MOST_IDENTIFIERS;
  other_count++;
}

static void remove_from_list(struct pthread *thread) {
  HOLD(list_lock);
  thread->prev->next = thread->next, thread->next->prev = thread->prev;
  if (--other_count == 0) offhost_futex_wake(&other_count, 1);
}

/* musl calls this at the end of a join. */
void _emscripten_thread_cleanup(pthread_t musl) {
  struct thread *thread = (struct thread *)musl;
  if (thread == &first) return;
  while (thread->is_running) offhost_futex_wait(&thread->is_running, true, FOR_EVER);
  musl->self = NULL;
  emscripten_builtin_free(musl->map_base);
}

static struct thread *take_departed(void) {
  HOLD(list_lock);
  struct thread *thread = departed;
  if (thread) departed = thread->next_departed;
  return thread;
}

static void add_departed(struct thread *thread) {
  HOLD(list_lock);
  thread->next_departed = departed, departed = thread;
}

/* The stack's pages are not touched, so they take no room until the thread uses them. */
static struct thread *allocate(const pthread_attr_t *attributes) {
  size_t wanted = attributes->_a_stacksize ? attributes->_a_stacksize : __default_stacksize;
  // A thread whose stack the program supplies only starts on this one.
  size_t stack_bytes = attributes->_a_stackaddr || wanted < LEAST_STACK_BYTES ? LEAST_STACK_BYTES : wanted;
  size_t record_offset = __builtin_align_up(GUARD_BYTES + stack_bytes, STACK_ALIGNMENT);
  size_t locals_bytes = __builtin_wasm_tls_align() + __builtin_wasm_tls_size();
  char *memory = emscripten_builtin_memalign(STACK_ALIGNMENT, record_offset + sizeof(struct thread) + locals_bytes);
  if (!memory) return NULL;

  struct thread *thread = memset(memory + record_offset, 0, sizeof *thread);
  set_up(thread, 0, attributes->_a_stackaddr ? (char *)attributes->_a_stackaddr : (char *)thread, wanted);
  thread->musl.map_base = (unsigned char *)memory;
  thread->musl.tls_base = __builtin_align_up((char *)(thread + 1), __builtin_wasm_tls_align());
  if (attributes->_a_detach) thread->musl.detach_state = DT_DETACHED;
  return thread;
}

int pthread_create(pthread_t *restrict result, const pthread_attr_t *restrict attributes, void *(*routine)(void *),
                   void *restrict argument) {
  offhost_count_companions(1);
  if (!offhost_has_started_threads) enable_locks();
  for (struct thread *ended; (ended = take_departed());) _emscripten_thread_cleanup(&ended->musl);

  struct thread *thread = allocate(attributes && attributes != __ATTRP_C11_THREAD ? attributes : &(pthread_attr_t){});
  if (!thread) return EAGAIN;
  thread->routine = routine, thread->argument = argument, thread->is_running = true;
  memcpy(thread->name, self->name, NAME_BYTES);
  add_to_list(&thread->musl);
  // As with glibc, the new thread can already read its own handle from there.
  *result = &thread->musl;

  char *memory = (char *)thread->musl.map_base;
  oh_status_t status = oh_thread_start((uintptr_t)thread, memory, (char *)thread - memory, (void *)&thread->is_running);
  if (status == OH_STATUS_OK) return 0;
  remove_from_list(&thread->musl);
  emscripten_builtin_free(memory);
  return EAGAIN;
}

void __do_cleanup_push(struct __ptcb *handler) {
  handler->__next = self->musl.cancelbuf;
  self->musl.cancelbuf = handler;
}

void __do_cleanup_pop(struct __ptcb *handler) { self->musl.cancelbuf = handler->__next; }

/* Marks the mutexes that the thread still holds, so that the next owner of a robust one gets EOWNERDEAD. */
static void abandon_mutexes(void) {
  volatile void *volatile *head = &self->musl.robust_list.head;
  while (*head != head) {
    pthread_mutex_t *mutex = (pthread_mutex_t *)((char *)*head - offsetof(pthread_mutex_t, _m_next));
    *head = mutex->_m_next;
    a_store(&mutex->_m_lock, OWNER_DIED);
    offhost_futex_wake(&mutex->_m_lock, 1);
  }
}

/* musl defines this if the program creates any key. */
__attribute__((weak)) void __pthread_tsd_run_dtors(void);

static void run_destructors(void *result) {
  struct pthread *musl = &self->musl;
  musl->result = result, musl->canceldisable = PTHREAD_CANCEL_DISABLE, musl->cancelasync = false;
  for (struct __ptcb *handler; (handler = musl->cancelbuf);) {
    musl->cancelbuf = handler->__next;
    handler->__f(handler->__x);
  }
  offhost_destroy_thread_locals();
  if (__pthread_tsd_run_dtors) __pthread_tsd_run_dtors();
  abandon_mutexes();
}

/* Wakes a joiner, and returns false if the thread is detached. This may race with `pthread_detach`, which joins the
 * thread if it loses. */
static bool announce_end(void) {
  if (a_cas(&self->musl.detach_state, DT_JOINABLE, DT_EXITED) == DT_DETACHED) return false;
  offhost_futex_wake(&self->musl.detach_state, INT_MAX);
  return true;
}

static void finish(void *result) {
  run_destructors(result);
  if (offhost_is_first_thread()) {
    announce_end();
    for (int count; (count = other_count) > 0;) offhost_futex_wait(&other_count, count, FOR_EVER);
    exit(EXIT_SUCCESS);
  }
  offhost_empty_heap_cache();
  remove_from_list(&self->musl);
  if (!announce_end()) add_departed(self);
}

_Noreturn void pthread_exit(void *result) {
  finish(result);
  oh_thread_exit();
  __builtin_trap();
}

/* musl's `thrd_exit` uses this name. */
__attribute__((alias("pthread_exit"))) _Noreturn void __pthread_exit(void *);

/* A C11 thread returns an `int`. The link adapts that call, as it does any through a pointer of another type. */
static void call_routine(void) { finish(self->routine(self->argument)); }

/* If this were inlined, the compiler could take the address of `self` before the thread has its variables. */
__attribute__((noinline)) static void run(struct thread *thread) {
  self = thread;
  offhost_terminate_if_it_throws ? offhost_terminate_if_it_throws(call_routine) : call_routine();
}

void __wasm_init_tls(void *);

/* A thread starts here, in a new instance. This has no frame, so it can move to a stack that the program supplied. */
__attribute__((export_name("offhost_thread"))) void offhost_enter_thread(struct thread *thread) {
  __wasm_init_tls(thread->musl.tls_base);
  __asm__ volatile("local.get %0\nglobal.set __stack_pointer"
                   :
                   : "r"(__builtin_align_down(thread->musl.stack, FRAME_ALIGNMENT))
                   : "memory");
  run(thread);
}

int pthread_setname_np(pthread_t thread, const char *name) {
  if (strlen(name) >= NAME_BYTES) return ERANGE;
  HOLD(list_lock);
  strcpy(((struct thread *)thread)->name, name);
  return 0;
}

int pthread_getname_np(pthread_t thread, char *name, size_t capacity) {
  if (capacity < NAME_BYTES) return ERANGE;
  HOLD(list_lock);
  strcpy(name, ((struct thread *)thread)->name);
  return 0;
}

/* Nothing can interrupt another thread. A cancellation wakes it from a sleep, and its other waits poll for one. */
int pthread_kill(pthread_t thread, int signal) {
  if (signal < 0 || signal >= _NSIG) return EINVAL;
  if (signal == SIGCANCEL) return offhost_futex_wake(&thread->cancel, 1), 0;
  if (signal == 0) return 0;
  return thread == &self->musl ? raise(signal) : ENOTSUP;
}
