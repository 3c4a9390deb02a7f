#include "marks.h"

#include <stddef.h>

#include "mmap.h"
#include "musl.h"

enum { MOST_MARKS = 16 };

static struct mark {
  FILE *stream;
  ptrdiff_t buffered_bytes;
} marks[MOST_MARKS];
static int mark_count;
/* musl's list of the streams that the program has opened. */
static FILE **opened_streams;

static FILE *stream_after(const FILE *stream) {
  return stream == stdout ? stderr : stream == stderr ? *opened_streams : stream->next;
}

#define EACH_STREAM(stream) for (FILE *stream = stdout; stream; stream = stream_after(stream))

bool offhost_are_marks_current(void) {
  const struct mark *mark = marks;
  EACH_STREAM (stream) {
    if (mark == marks + mark_count || mark->stream != stream || mark->buffered_bytes != stream->wpos - stream->wbase)
      return false;
    mark++;
  }
  return true;
}

bool offhost_mark_streams(void) {
  if (!opened_streams) opened_streams = __ofl_lock(), __ofl_unlock();
  mark_count = 0;
  EACH_STREAM (stream) {
    if (mark_count == MOST_MARKS) return false;
    marks[mark_count++] = (struct mark){stream, stream->wpos - stream->wbase};
  }
  return !offhost_has_shared_mappings();
}

/* It takes no lock on the list, which its caller may hold. */
void offhost_flush_streams_to_marks(void) {
  EACH_STREAM (stream) {
    for (const struct mark *mark = marks; mark < marks + mark_count; mark++)
      if (mark->stream == stream && stream->wpos - stream->wbase > mark->buffered_bytes)
        stream->wpos = stream->wbase + mark->buffered_bytes;
    if (stream->wpos != stream->wbase) fflush(stream);
  }
}
