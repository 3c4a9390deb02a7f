/* The host's teams. Each has one thread, and a league's teams take turns. */
#ifndef OFFHOST_TEAMS_H
#define OFFHOST_TEAMS_H

#include "runtime.h"

/* A loop with a dynamic schedule. It has a single chunk, which is pending until it is handed out. */
struct loop {
  bool is_pending;
  uint64_t lower, upper;
  int64_t stride;
};

/* The innermost parallel region. */
struct region {
  struct region *outer;
  struct settings outer_settings;
  int level, team, team_count;
  struct loop loop;
};
extern struct region *offhost_region;

#endif
