/* Reading folders. WASI keeps no position in one, so libc's own functions cannot be used. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wasi/api.h>

struct __dirstream {
  int file;
  __wasi_dircookie_t position;
  size_t offset, length;
  struct dirent entry;
  uint8_t buffer[1 << 16];
};

DIR *fdopendir(int file) {
  DIR *folder = calloc(1, sizeof *folder);
  if (folder) folder->file = file;
  return folder;
}

DIR *opendir(const char *path) {
  int file = open(path, O_RDONLY | O_DIRECTORY);
  return file < 0 ? NULL : fdopendir(file);
}

int closedir(DIR *folder) {
  int file = folder->file;
  free(folder);
  return close(file);
}

int dirfd(DIR *folder) { return folder->file; }
long telldir(DIR *folder) { return folder->position; }
void seekdir(DIR *folder, long position) { folder->position = position, folder->offset = folder->length = 0; }
void rewinddir(DIR *folder) { seekdir(folder, 0); }

/* The buffer may end in the middle of an entry. */
static int take_entry(DIR *folder) {
  __wasi_dirent_t head;
  size_t left = folder->length - folder->offset;
  if (left < sizeof head) return 0;
  memcpy(&head, folder->buffer + folder->offset, sizeof head);
  if (left - sizeof head < head.d_namlen || head.d_namlen >= sizeof folder->entry.d_name) return 0;
  unsigned char type = head.d_type == __WASI_FILETYPE_DIRECTORY       ? DT_DIR
                       : head.d_type == __WASI_FILETYPE_REGULAR_FILE  ? DT_REG
                       : head.d_type == __WASI_FILETYPE_SYMBOLIC_LINK ? DT_LNK
                                                                      : DT_UNKNOWN;
  folder->entry =
      (struct dirent){.d_ino = head.d_ino, .d_off = head.d_next, .d_reclen = sizeof folder->entry, .d_type = type};
  memcpy(folder->entry.d_name, folder->buffer + folder->offset + sizeof head, head.d_namlen);
  folder->offset += sizeof head + head.d_namlen, folder->position = head.d_next;
  return 1;
}

struct dirent *readdir(DIR *folder) {
  if (take_entry(folder)) return &folder->entry;
  folder->offset = folder->length = 0;
  int error = __wasi_fd_readdir(folder->file, folder->buffer, sizeof folder->buffer, folder->position, &folder->length);
  if (error) errno = error;
  return take_entry(folder) ? &folder->entry : NULL;
}
