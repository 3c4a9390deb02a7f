/* `printf` for AMD GPUs. A kernel writes the format and the arguments to a ring buffer in host memory. offhost prints
 * them when it next waits, or when the GPU faults. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

enum { PRINT_RECORDS = 4096, PRINT_ARGUMENT_BYTES = 256, PRINT_TEXT_BYTES = 760 };

/* Each argument is aligned to its size. The argument for `%s` is the offset of its string in the record. */
struct print_record {
  /* The record's number, counted from 1. It is written last, and marks the record as complete. */
  uint64_t sequence;
  char arguments[PRINT_ARGUMENT_BYTES];
  /* The format, followed by the strings for `%s`. */
  char texts[PRINT_TEXT_BYTES];
};

struct print_buffer {
  /* The numbers of records that kernels have claimed, that the host has printed, and that were dropped for lack of
   * room. */
  uint64_t claimed, printed, lost;
  struct print_record records[PRINT_RECORDS];
};

__attribute__((visibility("protected"))) struct print_buffer *volatile offhost_print_buffer;

struct print_cursor {
  struct print_record *record;
  size_t argument_bytes, text_bytes;
};

/* Appends a string, truncated if it does not fit, and returns its offset in the record. */
static uint64_t add_text(struct print_cursor *cursor, const char *text) {
  size_t start = cursor->text_bytes, end = start;
  while (*text && end < PRINT_TEXT_BYTES - 1) cursor->record->texts[end++] = *text++;
  cursor->record->texts[end] = 0;
  cursor->text_bytes = end < PRINT_TEXT_BYTES - 1 ? end + 1 : end;
  return offsetof(struct print_record, texts) + start;
}

static void add_argument(struct print_cursor *cursor, uint64_t value, size_t bytes) {
  size_t start = (cursor->argument_bytes + bytes - 1) & -bytes;
  if (start + bytes > PRINT_ARGUMENT_BYTES) return;
  for (size_t i = 0; i < bytes; i++) cursor->record->arguments[start + i] = value >> 8 * i;
  cursor->argument_bytes = start + bytes;
}

static int is_among(char character, const char *characters) {
  while (*characters && *characters != character) characters++;
  return *characters;
}

static int claim_record(struct print_buffer *buffer, uint64_t *number) {
  *number = __atomic_load_n(&buffer->claimed, __ATOMIC_RELAXED);
  while ((int64_t)(*number - __atomic_load_n(&buffer->printed, __ATOMIC_ACQUIRE)) < PRINT_RECORDS)
    if (__atomic_compare_exchange_n(&buffer->claimed, number, *number + 1, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
      return 1;
  return __atomic_fetch_add(&buffer->lost, 1, __ATOMIC_RELAXED), 0;
}

static int record_print(const char *format, va_list values) {
  struct print_buffer *buffer = offhost_print_buffer;
  uint64_t number;
  if (!buffer || !claim_record(buffer, &number)) return -1;
  struct print_cursor cursor = {&buffer->records[number % PRINT_RECORDS], 0, 0};
  add_text(&cursor, format);
  while (*format) {
    if (*format++ != '%') continue;
    int is_long = 0;
    for (; is_among(*format, "-+ #.*0123456789hlzjt"); format++) {
      if (*format == '*') add_argument(&cursor, va_arg(values, int), 4);
      is_long |= is_among(*format, "lzjt");
    }
    if (is_among(*format, "aAeEfFgG")) {
      union {
        double number;
        uint64_t bits;
      } real = {va_arg(values, double)};
      add_argument(&cursor, real.bits, 8);
    } else if (*format == 's') {
      const char *text = va_arg(values, const char *);
      add_argument(&cursor, text ? add_text(&cursor, text) : 0, 8);
    } else if (*format == 'p' || (is_long && is_among(*format, "diouxX"))) {
      add_argument(&cursor, va_arg(values, uint64_t), 8);
    } else if (is_among(*format, "cdiouxX")) {
      add_argument(&cursor, va_arg(values, int), 4);
    }
    if (*format) format++;
  }
  __atomic_store_n(&cursor.record->sequence, number + 1, __ATOMIC_RELEASE);
  return 0;
}
