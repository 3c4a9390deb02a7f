/* Devices, copied descriptors, mapped files and nested grants. The working folder is granted. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum { PAGE = 4096, BYTES = (2 << 20) + 100 };

static void devices(void) {
  char bytes[64] = "text", other[64];
  struct stat status;
  int null = open("/dev/null", O_RDWR), zero = open("/dev/zero", O_RDONLY), random = open("/dev/urandom", O_RDONLY);
  CHECK(null == 3 && write(null, bytes, 4) == 4 && read(null, bytes, 4) == 0 && !isatty(null));
  CHECK(stat("/dev/null", &status) == 0 && S_ISCHR(status.st_mode) && lseek(null, 5, SEEK_SET) == 0);
  CHECK(read(zero, bytes, 4) == 4 && !bytes[3] && write(zero, bytes, 1) == -1 && errno == EBADF);
  CHECK(read(random, bytes, 64) == 64 && read(random, other, 64) == 64 && memcmp(bytes, other, 64));
  FILE *full = fopen("/dev/full", "w");
  CHECK(fputs("text", full) >= 0 && fclose(full) == EOF && errno == ENOSPC);
  CHECK(close(null) == 0 && close(zero) == 0 && close(random) == 0 && close(null) == -1 && errno == EBADF);
}

static void copies(void) {
  int file = open("copied", O_RDWR | O_CREAT | O_TRUNC, 0666), copy = dup(file);
  CHECK(write(file, "ab", 2) == 2 && write(copy, "cd", 2) == 2 && lseek(file, 0, SEEK_CUR) == 4);
  CHECK(close(file) == 0 && fcntl(copy, F_DUPFD, 100) == 100 && write(100, "e", 1) == 1 && dup(file) == -1);

  int saved = dup(STDOUT_FILENO);
  CHECK(dup2(copy, STDOUT_FILENO) == STDOUT_FILENO && puts("f") >= 0 && fflush(stdout) == 0);
  CHECK(freopen("/dev/null", "w", stdout) && puts("lost") >= 0 && fflush(stdout) == 0);
  CHECK(dup2(saved, STDOUT_FILENO) == STDOUT_FILENO && close(saved) == 0 && close(100) == 0);
  char text[10] = "";
  CHECK(pread(copy, text, 9, 0) == 7 && !strcmp(text, "abcdef\n") && close(copy) == 0);
}

static void mapped_files(void) {
  int file = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0666), reader = open("mapped", O_RDONLY);
  CHECK(ftruncate(file, BYTES) == 0 && pwrite(file, "old", 3, PAGE) == 3);
  char *shared = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), byte;
  CHECK(shared != MAP_FAILED && !strcmp(shared + PAGE, "old") && !shared[BYTES]);
  shared[0] = 'a', shared[PAGE] = 'O', shared[BYTES - 1] = 'z';
  CHECK(read(reader, &byte, 1) == 1 && byte == 'a' && write(file, "bc", 2) == 2 && shared[1] == 'c');

  char *private = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, reader, PAGE);
  CHECK(private != MAP_FAILED && !strcmp(private, "Old") && close(file) == 0);
  private[1] = 'L';
  CHECK(munmap(private, PAGE) == 0 && munmap(shared, 2 * PAGE) == 0);
  CHECK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, reader, 0) == MAP_FAILED && errno == EACCES && close(reader) == 0);
  CHECK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, reader, 0) == MAP_FAILED && errno == EBADF);
  // The rest stays mapped until the exit.
#pragma omp target map(shared[2 * PAGE : 1])
  shared[2 * PAGE] = 'k';
}

static void anonymous_mappings(void) {
  for (int pass = 0; pass < 3; pass++) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *memory = mmap((void *)0x10000000, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0), *zeroed = calloc(BYTES, 1);
    for (int i = 0; i < BYTES; i++) CHECK(!memory[i]++ && !zeroed[i]++);
    CHECK(mmap(memory, PAGE, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0) == memory && !memory[0] && memory[PAGE]);
    CHECK(madvise(memory + PAGE, PAGE, MADV_DONTNEED) == 0 && !memory[PAGE] && munmap(memory, BYTES) == 0);
    free(*(char *volatile *)&zeroed);
  }
}

static int times_listed(const char *path, const char *name) {
  DIR *folder = opendir(path);
  CHECK(folder);
  int count = 0;
  for (struct dirent *entry; (entry = readdir(folder));) count += !strcmp(entry->d_name, name) && entry->d_type == DT_DIR;
  CHECK(closedir(folder) == 0);
  return count;
}

/* Folders are also granted as hidden, deep/one and deep/two, of which only the first exists here. */
static void nested_grants(void) {
  CHECK(times_listed(".", "hidden") == 1 && times_listed(".", "deep") == 1 && times_listed(".", "real") == 1);
  CHECK(times_listed("deep", "one") == 1 && times_listed("deep", "two") == 1 && times_listed("deep", "..") == 1);
  int top = open(".", O_RDONLY | O_DIRECTORY);
  CHECK(faccessat(top, "hidden/far", F_OK, 0) == 0 && mkdir("deep", 0777) == -1 && errno == EEXIST);
  CHECK(chdir("deep") == 0 && access("one/far", F_OK) == 0 && fchdir(top) == 0 && access("deep/two/far", F_OK) == 0);
  // `link` leads to real/inner, and `escape` out of its grant.
  CHECK(access("link/../inner", F_OK) == 0 && access("escape", F_OK) == -1);
}

int main(void) {
  devices(), copies(), mapped_files(), anonymous_mappings(), nested_grants();
  cpu_set_t allowed;
  CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_ISSET(sched_getcpu(), &allowed));
  puts("done");
}
