/* Marks how much each stream has in its buffer, so that later output can be taken back until it is flushed. Only one
 * thread may be using streams. */
#ifndef OFFHOST_MARKS_H
#define OFFHOST_MARKS_H

#include <stdbool.h>

/* Returns false if too many streams are open, or if a file is mapped, since a store there cannot be taken back. */
bool offhost_mark_streams(void);
bool offhost_are_marks_current(void);
void offhost_flush_streams_to_marks(void);

#endif
