/* WASI for wasm64, from buffers past 4 GiB. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <stdint.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { BYTES = 3 << 20 };

static void files(char *buffer) {
  for (int i = 0; i < BYTES; i++) buffer[i] = i % 251;
  CHECK(mkdir("/work/made", 0777) == 0 && chdir("/work/made") == 0);
  FILE *file = fopen("../made/./bytes", "w");
  CHECK(file && fwrite(buffer, 1, BYTES, file) == BYTES && fclose(file) == 0);
  CHECK((file = fopen("bytes", "a")) && fputs("end", file) >= 0 && fclose(file) == 0 && rename("bytes", "/work/kept") == 0);

  CHECK((file = fopen("/work/kept", "r")) && fread(buffer + BYTES, 1, BYTES, file) == BYTES && !memcmp(buffer, buffer + BYTES, BYTES));
  CHECK(fseek(file, -2, SEEK_END) == 0 && getc(file) == 'n' && fclose(file) == 0);
  struct stat status;
  CHECK(stat("/work/kept", &status) == 0 && S_ISREG(status.st_mode) && status.st_size == BYTES + 3);

  DIR *folder = opendir("/work");
  int found = 0;
  for (struct dirent *entry; (entry = readdir(folder));) found += !strcmp(entry->d_name, "made") + !strcmp(entry->d_name, "kept");
  CHECK(found == 2 && closedir(folder) == 0 && rmdir("/work/made") == 0);
  CHECK(!fopen("/work/../elsewhere", "w") && !fopen("/work/missing", "r") && errno == ENOENT && !fopen("/fixed/new", "w"));
}

static void clocks(void) {
  double before = omp_get_wtime();
  CHECK(usleep(2000) == 0 && omp_get_wtime() - before >= 0.002 && clock() > 0 && time(NULL) > 1700000000);
  char text[64];
  time_t leap_day = 1709210096;
  strftime(text, sizeof text, "%a %F %T %j", localtime(&leap_day));
  CHECK(!strcmp(text, "Thu 2024-02-29 12:34:56 060"));
  for (time_t t = -5000000000; t < 5000000000; t += 9999991) CHECK(mktime(gmtime(&t)) == t);
}

static void streams(void) {
  CHECK(fclose(fopen("/dev/stdout", "w")) == 0 && system("true") == -1);
  CHECK(rand() == 1804289383 && (srand(42), rand()) == 71876166);
  CHECK(freopen("/work/log", "w", stderr) && fputs("logged", stderr) >= 0 && fflush(stderr) == 0);
}

int main(int argc, char **argv, char **environment) {
  // Untouched, it takes no memory.
  char *volatile low = malloc((size_t)4 << 30), *high = malloc(2 * BYTES);
  CHECK(low && (uintptr_t)high > UINT32_MAX);
  files(high), clocks(), streams();
  CHECK(!strcmp(environment[0], "GREETING=hello"));
  CHECK(getentropy(high, 32) == 0 && getentropy(high + 32, 32) == 0 && memcmp(high, high + 32, 32));
  CHECK(fgets(high, 100, stdin) != NULL);
#pragma omp target map(high[0 : 1])
  high[0] -= 'a' - 'A';
  printf("%s %s %s", argv[argc - 1], getenv("GREETING"), high);
}
