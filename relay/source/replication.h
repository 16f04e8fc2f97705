/* A replication connection that yields frames, whichever plugin the slot has. */
#ifndef SOURCE_REPLICATION_H
#define SOURCE_REPLICATION_H

#include "source/pgoutput.h"
#include "source/state.h"

struct replication;

/*
 * Starts streaming what commits from start_lsn on. It takes conn over, even if it fails. After
 * this, no call waits for the server, but for pgoutput's look-ups in the catalog.
 */
struct replication *replication_start(PGconn *conn, const char *dsn,
                                      const struct stream_state *stream, uint64_t start_lsn,
                                      walfan_error *error);
void replication_close(struct replication *replication);

int replication_socket(const struct replication *replication);
bool replication_is_over_tcp(const struct replication *replication);
int replication_server_pid(const struct replication *replication);

/*
 * A standby's walsender follows it onto a new timeline without a word. So nothing beyond the limit
 * is read until the caller has checked the timeline and raised it. UINT64_MAX, as at first, is
 * none.
 */
void replication_set_limit(struct replication *replication, uint64_t limit_lsn);
bool replication_is_limited(const struct replication *replication);
/* The last read stopped at the limit. */
bool replication_is_held(const struct replication *replication);

struct replication_news {
    enum {
        NEWS_NONE, /* nothing is waiting */
        NEWS_DATA,
        NEWS_PROGRESS, /* the server has sent all that committed below lsn */
    } kind;
    uint64_t lsn;
    int64_t sent_time_us; /* by the server's clock */
};

/* Reads one message, and gives any frames in it to sink. */
bool replication_read(struct replication *replication, frame_sink_fn *sink, void *context,
                      struct replication_news *news, walfan_error *error);

/*
 * Call it often, also while not reading. It confirms a position as soon as that changes, keeps
 * the connection alive, and fails if `reading` and the server has long been silent.
 */
bool replication_tend(struct replication *replication, uint64_t confirmed_lsn, bool reading,
                      int64_t now_ms, walfan_error *error);

#endif
