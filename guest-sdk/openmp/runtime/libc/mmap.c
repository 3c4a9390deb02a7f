/* `mmap` for a memory that has no page tables.
 *
 * A file is copied in when it is mapped. Changes to a shared mapping are written back when the file is read or synced,
 * when it is unmapped, and when the program exits. */
#define _GNU_SOURCE
#include "mmap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../guest/deferred.h"
#include "lock.h"
#include "zeroed.h"

/* libc says that a page has 64 KiB, but many programs take Linux's size for granted. */
enum { LARGE_PAGE = 64 << 10, SMALL_PAGE = 4096, WRITE_BYTES = 256 << 10 };

/* The memory that one call has allocated. It is freed once all of it is unmapped. */
struct block {
  char *memory;
  size_t bytes;
  /* A copy of what the file held when it was last read or written. It exists once a shared mapping here is writable. */
  char *clean;
  unsigned references;
};

/* A run of pages. */
struct mapping {
  char *begin, *end;
  struct block *block;
  bool is_anonymous, is_writable;
  /* Only a shared mapping of a file keeps the file, with its inode and the file offset of `begin`. */
  struct file *file;
  __wasi_inode_t inode;
  uint64_t offset;
  struct mapping *next;
};

/* A thread may ask for this while it holds a stream's lock, so messages here bypass the streams. */
static pthread_mutex_t lock = UNLOCKED;
static struct mapping *mappings;
static _Atomic unsigned shared_count;

#define EACH_MAPPING(name) for (struct mapping *name = mappings; name; name = name->next)

struct span {
  char *begin, *end;
};

static struct span clip(const struct mapping *mapping, char *begin, char *end) {
  if (begin < mapping->begin) begin = mapping->begin;
  if (end > mapping->end) end = mapping->end;
  return (struct span){begin, end > begin ? end : begin};
}

/* Returns the part of a mapping that shows a range of a file. */
static struct span showing(const struct mapping *mapping, __wasi_inode_t inode, uint64_t offset, uint64_t length) {
  uint64_t first = mapping->offset, last = first + (mapping->end - mapping->begin), end = offset + length;
  if (!mapping->file || mapping->inode != inode || end <= first || offset >= last) return (struct span){};
  return (struct span){mapping->begin + (offset > first ? offset - first : 0),
                       mapping->end - (end < last ? last - end : 0)};
}

static char *clean_copy(const struct block *block, const char *address) {
  return block->clean + (address - block->memory);
}

/* Reads from the file into a span. Bytes past the file's end are left unchanged. */
static int read_into(const struct file *file, uint64_t offset, struct span span) {
  for (size_t read = 1; span.begin < span.end && read > 0; span.begin += read, offset += read) {
    __wasi_iovec_t piece = {(uint8_t *)span.begin, span.end - span.begin};
    int error = wasi_fd_pread(file->handle, &piece, 1, offset, &read);
    if (error) return error;
  }
  return 0;
}

/* Writes a span's changes to its file. It skips long unchanged runs, and what lies past the end of the file. */
static int write_back(const struct mapping *mapping, struct span span) {
  if (!mapping->file || !mapping->is_writable || span.begin == span.end) return 0;
  __wasi_filestat_t status;
  int error = __wasi_fd_filestat_get(mapping->file->handle, &status);
  if (error) return error;
  char *file_end = showing(mapping, mapping->inode, 0, status.size).end;
  if (span.end > file_end) span.end = file_end;
  while (span.begin < span.end) {
    char *clean = clean_copy(mapping->block, span.begin);
    size_t left = span.end - span.begin, length = left < WRITE_BYTES ? left : WRITE_BYTES, same = 0;
    while (same < length && span.begin[same] == clean[same]) same++;
    if (same > 0) {
      span.begin += same;
      continue;
    }
    while (span.begin[length - 1] == clean[length - 1]) length--;
    __wasi_ciovec_t piece = {(uint8_t *)span.begin, length};
    error = wasi_fd_pwrite(mapping->file->handle, &piece, 1, mapping->offset + (span.begin - mapping->begin), &length);
    if (error) return error;
    memcpy(clean, span.begin, length);
    span.begin += length;
  }
  return 0;
}

bool offhost_has_shared_mappings(void) { return shared_count > 0; }

static bool may_be_mapped(const struct file *file, __wasi_filestat_t *status) {
  return shared_count > 0 && file->path && __wasi_fd_filestat_get(file->handle, status) == 0;
}

int offhost_flush_mappings(const struct file *file, uint64_t offset, uint64_t length) {
  __wasi_filestat_t status;
  if (!may_be_mapped(file, &status)) return 0;
  HOLD(lock);
  EACH_MAPPING (mapping) {
    int error = write_back(mapping, showing(mapping, status.ino, offset, length));
    if (error) return error;
  }
  return 0;
}

int offhost_refresh_mappings(const struct file *file, uint64_t offset, uint64_t length) {
  __wasi_filestat_t status;
  if (!may_be_mapped(file, &status)) return 0;
  HOLD(lock);
  EACH_MAPPING (mapping) {
    struct span span = showing(mapping, status.ino, offset, length);
    if (span.begin == span.end) continue;
    memset(span.begin, 0, span.end - span.begin);
    int error = read_into(mapping->file, mapping->offset + (span.begin - mapping->begin), span);
    if (error) return error;
    if (mapping->is_writable) memcpy(clean_copy(mapping->block, span.begin), span.begin, span.end - span.begin);
  }
  return 0;
}

static void release_block(struct block *block) {
  if (--block->references > 0) return;
  free(block->memory), free(block->clean), free(block);
}

static int add(struct mapping mapping) {
  struct mapping *added = malloc(sizeof *added);
  if (!added) return ENOMEM;
  mapping.next = mappings, *added = mapping, mappings = added;
  mapping.block->references++;
  if (mapping.file) mapping.file->references++, shared_count++;
  return 0;
}

/* Splits the mapping that spans an address, if there is one. */
static int split_at(char *address) {
  EACH_MAPPING (mapping) {
    if (address <= mapping->begin || address >= mapping->end) continue;
    struct mapping upper = *mapping;
    upper.begin = address, upper.offset += address - mapping->begin;
    if (add(upper)) return ENOMEM;
    mapping->end = address;
    break;
  }
  return 0;
}

static struct span pages(intptr_t address, size_t length) {
  return (struct span){(char *)address, (char *)address + __builtin_align_up(length, SMALL_PAGE)};
}

static bool lies_in(const struct mapping *mapping, struct span span) {
  return span.begin <= mapping->begin && mapping->end <= span.end;
}

int __syscall_munmap(intptr_t address, size_t length) {
  struct span span = pages(address, length);
  if (address % SMALL_PAGE || length == 0) return -EINVAL;
  HOLD(lock);
  if (split_at(span.begin) || split_at(span.end)) return -ENOMEM;
  for (struct mapping **link = &mappings, *mapping; (mapping = *link);) {
    if (!lies_in(mapping, span)) {
      link = &mapping->next;
      continue;
    }
    int error = write_back(mapping, clip(mapping, span.begin, span.end));
    if (error) return -error;
    *link = mapping->next;
    if (mapping->file) offhost_release_file(mapping->file), shared_count--;
    release_block(mapping->block);
    free(mapping);
  }
  return 0;
}

/* Refuses two shared mappings of the same bytes if either is writable, because two copies cannot be kept in step. */
static bool has_conflict(const struct mapping *mapping, bool is_writable) {
  EACH_MAPPING (other) {
    struct span both = showing(other, mapping->inode, mapping->offset, mapping->end - mapping->begin);
    if (other == mapping || both.begin == both.end || !(is_writable || other->is_writable)) continue;
    dprintf(STDERR_FILENO, "mmap: a guest cannot have two shared mappings of a part of %s if one can be written\n",
            mapping->file->path);
    return true;
  }
  return false;
}

/* Only shared mappings of files track whether they are writable. Nothing prevents a store to any other mapping. */
static int allow_writing(struct mapping *mapping) {
  if (!mapping->file || mapping->is_writable) return 0;
  if (mapping->file->flags != O_RDWR) return EACCES;
  if (has_conflict(mapping, true)) return ENOTSUP;
  struct block *block = mapping->block;
  if (!block->clean && !(block->clean = malloc(block->bytes))) return ENOMEM;
  memcpy(clean_copy(block, mapping->begin), mapping->begin, mapping->end - mapping->begin);
  mapping->is_writable = true;
  return 0;
}

/* Allocates zeroed memory for a mapping. The caller must release the reference to its block. */
static int allocate(struct mapping *mapping, size_t length) {
  size_t bytes = __builtin_align_up(length, LARGE_PAGE);
  struct block *block = malloc(sizeof *block);
  char *memory = block ? offhost_allocate_zeroed(LARGE_PAGE, bytes) : NULL;
  if (!memory) return free(block), ENOMEM;
  *block = (struct block){memory, bytes, NULL, 1};
  mapping->block = block, mapping->begin = memory, mapping->end = pages((intptr_t)memory, length).end;
  return 0;
}

/* Like `allocate`, for MAP_FIXED. It can only replace memory that an earlier call allocated. */
static int replace(struct mapping *mapping, intptr_t address, size_t length) {
  struct span span = pages(address, length);
  EACH_MAPPING (old) {
    if (old->block->memory <= span.begin && span.end <= old->block->memory + old->block->bytes)
      mapping->block = old->block;
  }
  if (!mapping->block) return EINVAL;
  mapping->block->references++;
  int error = -__syscall_munmap(address, length);
  if (error) return release_block(mapping->block), error;
  mapping->begin = memset(span.begin, 0, span.end - span.begin), mapping->end = span.end;
  return 0;
}

static int check_file(const struct file *file, __wasi_filestat_t *status) {
  if (!file) return EBADF;
  if (file->flags & O_WRONLY) return EACCES;
  bool is_regular = file->kind == FILE_OF_WASI && __wasi_fd_filestat_get(file->handle, status) == 0 &&
                    status->filetype == __WASI_FILETYPE_REGULAR_FILE;
  return is_regular ? 0 : ENODEV;
}

static int fill(struct mapping *mapping, const struct file *file, int access) {
  if (mapping->file && has_conflict(mapping, false)) return ENOTSUP;
  int error = offhost_flush_mappings(file, mapping->offset, mapping->end - mapping->begin);
  if (!error) error = read_into(file, mapping->offset, (struct span){mapping->begin, mapping->end});
  return error || !(access & PROT_WRITE) ? error : allow_writing(mapping);
}

intptr_t __syscall_mmap2(intptr_t address, size_t length, int access, int flags, int descriptor, off_t page) {
  if (length == 0 || page < 0 || !(flags & (MAP_SHARED | MAP_PRIVATE))) return -EINVAL;
  FIND_FILE(file, descriptor);
  HOLD(lock);
  struct mapping mapping = {.is_anonymous = flags & MAP_ANONYMOUS || (file && file->kind == FILE_ZERO),
                            .offset = page * SMALL_PAGE};
  __wasi_filestat_t status;
  int error = mapping.is_anonymous ? 0 : check_file(file, &status);
  if (error) return -error;
  if (!mapping.is_anonymous && flags & MAP_SHARED) mapping.file = file, mapping.inode = status.ino;

  if ((error = flags & MAP_FIXED ? replace(&mapping, address, length) : allocate(&mapping, length))) return -error;
  if (!mapping.is_anonymous) error = fill(&mapping, file, access);
  if (!error) error = add(mapping);
  release_block(mapping.block);
  return error ? -error : (intptr_t)mapping.begin;
}

int __syscall_mprotect(size_t address, size_t length, int access) {
  struct span span = pages(address, length);
  if (!(access & PROT_WRITE) || shared_count == 0) return 0;
  HOLD(lock);
  if (split_at(span.begin) || split_at(span.end)) return -ENOMEM;
  EACH_MAPPING (mapping) {
    int error = lies_in(mapping, span) ? allow_writing(mapping) : 0;
    if (error) return -error;
  }
  return 0;
}

int __syscall_msync(intptr_t address, size_t length, int flags) {
  HOLD(lock);
  struct span span = pages(address, length);
  EACH_MAPPING (mapping) {
    struct span part = clip(mapping, span.begin, span.end);
    if (!mapping->file || part.begin == part.end) continue;
    int error = write_back(mapping, part);
    if (!error && flags & MS_SYNC && mapping->is_writable) error = wasi_fd_sync(mapping->file->handle);
    if (error) return -error;
  }
  return 0;
}

/* MADV_DONTNEED is the only advice that changes what a program reads. */
int __syscall_madvise(intptr_t address, size_t length, int advice) {
  HOLD(lock);
  struct span span = pages(address, length);
  EACH_MAPPING (mapping) {
    struct span part = clip(mapping, span.begin, span.end);
    if (advice == MADV_DONTNEED && mapping->is_anonymous) memset(part.begin, 0, part.end - part.begin);
  }
  return 0;
}

/* `exit` and `_exit` both end here. */
void __wasi_proc_exit(__wasi_exitcode_t status) {
  offhost_settle();
  HOLD(lock);
  EACH_MAPPING (mapping) {
    int error = write_back(mapping, (struct span){mapping->begin, mapping->end});
    if (!error) continue;
    dprintf(STDERR_FILENO, "mmap: cannot write %s back: %s\n", mapping->file->path, strerror(error));
    status = status ? status : EXIT_FAILURE;
  }
  wasi_proc_exit(status);
  __builtin_trap();
}
