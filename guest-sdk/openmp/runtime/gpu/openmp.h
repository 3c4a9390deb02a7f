/* The functions that clang 22 calls and LLVM 19's device runtime lacks. */

void __kmpc_parallel_51(void *, int32_t, int32_t, int32_t, int32_t, void *, void *, void **, int64_t);
int8_t __kmpc_is_spmd_exec_mode(void);
uint32_t __kmpc_get_hardware_num_threads_in_block(void), __kmpc_get_warp_size(void);

/* The last parameter is the `strict` modifier of `num_threads`, which is ignored. */
__attribute__((always_inline)) void __kmpc_parallel_60(void *location, int32_t thread, int32_t condition,
                                                       int32_t threads, int32_t binding, void *body, void *wrapper,
                                                       void **arguments, int64_t count, int32_t) {
  // The main thread takes a whole warp. In a smaller block, the runtime would wait for workers that do not exist.
  if (!__kmpc_is_spmd_exec_mode() && __kmpc_get_hardware_num_threads_in_block() < __kmpc_get_warp_size()) condition = 0;
  __kmpc_parallel_51(location, thread, condition, threads, binding, body, wrapper, arguments, count);
}

/* A task runs as soon as it is created. So there is never one to wait for, and tasks reduce directly into the
 * original. */
void __kmpc_omp_taskwait_deps_51(void *, int32_t, int32_t, void *, int32_t, void *, int32_t) {}
int32_t __kmpc_omp_reg_task_with_affinity(void *, int32_t, void *, int32_t, void *) { return 0; }
void *__kmpc_taskred_init(int32_t, int32_t, void *items) { return items; }
void *__kmpc_taskred_modifier_init(void *, int32_t, int32_t, int32_t, void *items) { return items; }
void __kmpc_task_reduction_modifier_fini(void *, int32_t, int32_t) {}
void *__kmpc_task_reduction_get_th_data(int32_t, void *, void *original) { return original; }

/* Every allocator uses the device's heap. The word before an aligned block holds the address that `malloc` returned. */
void *omp_aligned_alloc(size_t alignment, size_t bytes, uintptr_t) {
  if (alignment < 16) alignment = 16;
  char *block = bytes > 0 && bytes + alignment > bytes ? malloc(bytes + alignment) : NULL;
  if (!block) return NULL;
  void **aligned = (void **)(block + alignment - (uintptr_t)block % alignment);
  aligned[-1] = block;
  return aligned;
}

void omp_free(void *aligned, uintptr_t) {
  if (aligned) free(((void **)aligned)[-1]);
}

void *omp_alloc(size_t bytes, uintptr_t allocator) { return omp_aligned_alloc(0, bytes, allocator); }
void *__kmpc_alloc(int32_t, size_t bytes, uintptr_t allocator) { return omp_alloc(bytes, allocator); }
void __kmpc_free(int32_t, void *aligned, uintptr_t allocator) { omp_free(aligned, allocator); }

void *__kmpc_aligned_alloc(int32_t, size_t alignment, size_t bytes, uintptr_t allocator) {
  return omp_aligned_alloc(alignment, bytes, allocator);
}
