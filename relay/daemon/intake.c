#include "daemon/intake.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/logger.h"
#include "base/utf8.h"
#include "daemon/publisher.h"
#include "daemon/subscription.h"

#define ROUND_BYTES ((uint64_t)256 * 1024)
/* pgoutput's tables each cost a query at first, and the server must hear from us meanwhile. */
#define ROUND_MS 50

/*
 * In a backlog of small messages the server spends most of its time waking us, and we ours
 * waking subscribers. So after a round that brought little, the socket is left alone for a moment.
 * TCP's buffers grow to hold what comes meanwhile. A Unix socket's hold a few hundred messages.
 */
#define BACKLOG_US 20000 /* a commit that the server sends this late is part of a backlog */
#define PAUSE_BELOW_BYTES ((uint64_t)32 * 1024)
#define TCP_PAUSE_MS 4
#define UNIX_PAUSE_MS 1

#define FIRST_RETRY_MS 50
#define MAX_RETRY_MS 1000
/* Each try that gets as far as the slot makes the server decode its backlog again. */
#define MAX_RETRY_STREAMING_MS 8000
#define STEADY_MS 10000
#define FULL_WARNING_MS 60000

struct intake {
    struct replication *replication; /* NULL while disconnected */
    bool reconnecting;
    int64_t connected_ms;
    uint64_t connected_lsn;
    int64_t retry_at_ms;
    int64_t backoff_ms;
    bool full;
    int64_t next_full_warning_ms;
    char *warned_of;  /* the subscription that the last such warning named */
    int64_t delay_us; /* from the latest commit until the server sent it */
    int64_t paused_until_ms;
    char stalled[512];
};

struct intake *intake_new(struct replication *replication, int64_t now_ms)
{
    struct intake *intake = xcalloc(1, sizeof *intake);
    intake->replication = replication;
    intake->connected_ms = now_ms;
    return intake;
}

void intake_free(struct intake *intake)
{
    replication_close(intake->replication);
    free(intake->warned_of);
    free(intake);
}

static void disconnect(struct relay *relay)
{
    replication_close(relay->intake->replication);
    relay->intake->replication = NULL;
    relay->intake->full = false;
    walfan_error error;
    if (!log_abort(relay->log, &error))
        relay_log_failed(relay, &error);
}

static void retry_later(struct relay *relay, const walfan_error *why, int64_t most_ms)
{
    struct intake *intake = relay->intake;
    if (relay->temporary || why->code == ERROR_GAP || why->code == ERROR_FENCED ||
        why->code == ERROR_NOT_FOUND) {
        relay_end(relay, why);
        return;
    }
    char stalled[sizeof intake->stalled];
    snprintf(stalled, sizeof stalled, "not reading from PostgreSQL: %.400s", why->message);
    utf8_scrub(stalled);
    if (strcmp(stalled, intake->stalled) != 0) {
        walfan_error warning = *why;
        error_wrap(&warning, "not reading from PostgreSQL, and trying again");
        logger_report(LOGGER_WARNING, &warning);
    }
    memcpy(intake->stalled, stalled, sizeof stalled);
    intake->backoff_ms = MIN(MAX(2 * intake->backoff_ms, FIRST_RETRY_MS), most_ms);
    intake->retry_at_ms = relay->now_ms + intake->backoff_ms;
}

void intake_fail(struct relay *relay, const walfan_error *why)
{
    struct intake *intake = relay->intake;
    bool steady = relay->now_ms - intake->connected_ms > STEADY_MS;
    const struct catalog_entry *newest = relay->log->catalog.newest;
    bool got_changes = newest && newest->last_lsn >= intake->connected_lsn &&
                       newest->last_lsn < relay->log->end_lsn;
    if (intake->replication && (steady || got_changes))
        intake->backoff_ms = 0;
    disconnect(relay);
    retry_later(relay, why, MAX_RETRY_STREAMING_MS);
}

void intake_reread(struct relay *relay)
{
    uint64_t lsn = relay->confirm.promised_lsn;
    logger_info("reading the slot again from %s, since the log no longer reaches back to there",
                lsn_text(lsn).text);
    disconnect(relay);
    relay->intake->retry_at_ms = relay->intake->backoff_ms = 0;
    walfan_error error;
    if (!log_restart(relay->log, lsn, &error))
        relay_log_failed(relay, &error);
}

struct reconnect {
    struct job job;
    struct relay *relay;
    struct database *database;
    uint64_t epoch;
    uint32_t timeline;
    uint64_t start_lsn;
    const char *stream_id;
    struct attachment attachment;
};

static bool run_reconnect(struct job *job)
{
    struct reconnect *task = (struct reconnect *)job;
    struct attachment *attachment = &task->attachment;
    const struct stream_state *stream = &attachment->state.stream;
    if (!attach_look(task->database, attachment, &job->error))
        return false;
    if (stream->epoch != task->epoch || strcmp(stream->id, task->stream_id) != 0)
        return error_set(&job->error, ERROR_FENCED,
                         "another relay or command took over stream \"%s\"", stream->name);
    if (attachment->slot.active_pid)
        return error_set(&job->error, ERROR_UNAVAILABLE, "server process %d is reading slot \"%s\"",
                         attachment->slot.active_pid, stream->slot);
    if (attachment->history.timeline != task->timeline)
        return error_set(&job->error, ERROR_FENCED, "the database is now on timeline %u",
                         attachment->history.timeline);
    /* A new term checks whether the state has gone back too. */
    if (attachment->slot.wal_end_lsn < task->start_lsn)
        return error_set(&job->error, ERROR_FENCED, "the database's WAL now ends at %s, before %s",
                         lsn_text(attachment->slot.wal_end_lsn).text,
                         lsn_text(task->start_lsn).text);
    return attach_take(task->database, attachment, task->start_lsn, &job->error);
}

static void reconnect_done(struct job *job)
{
    struct reconnect *task = (struct reconnect *)job;
    struct relay *relay = task->relay;
    struct intake *intake = relay->intake;
    intake->reconnecting = false;
    if (job->ok)
        relay->stream.epoch = task->attachment.state.stream.epoch;
    if (job->ok && task->attachment.state.stream.confirmed_lsn < relay->confirm.saved_lsn)
        job->ok = error_set(&job->error, ERROR_FENCED, "the saved state has gone back");

    if (!job->ok && !relay->ended) {
        retry_later(relay, &job->error, MAX_RETRY_MS);
    } else if (job->ok && task->start_lsn == relay->log->end_lsn) {
        intake->replication = task->attachment.replication;
        task->attachment.replication = NULL;
        intake->connected_ms = relay->now_ms;
        intake->connected_lsn = task->start_lsn;
        intake->stalled[0] = '\0';
        relay->slot = task->attachment.slot;
        relay->host->reconnects++;
        confirm_demand(&relay->confirm); /* which also notes the new epoch in the folder */
        logger_info("reconnected, and reading on from %s", lsn_text(task->start_lsn).text);
    }
    attachment_free(&task->attachment);
    free(task);
}

static void reconnect(struct relay *relay)
{
    struct intake *intake = relay->intake;
    if (intake->reconnecting || relay->ended)
        return;
    if (relay->now_ms < intake->retry_at_ms) {
        relay_wake_by(relay, intake->retry_at_ms);
        return;
    }
    struct reconnect *task = xmalloc(sizeof *task);
    *task = (struct reconnect){
        .job = {.run = run_reconnect, .done = reconnect_done},
        .relay = relay,
        .database = relay->database,
        .epoch = relay->stream.epoch,
        .timeline = relay->stream.timeline,
        .start_lsn = relay->log->end_lsn,
        .stream_id = relay->stream.id,
    };
    intake->reconnecting = true;
    worker_submit(relay->keeper, &task->job);
}

static bool evict(struct relay *relay, uint64_t down_to_bytes, walfan_error *error)
{
    walfan_position keep = subscriptions_lowest_kept(relay);
    if (relay->publisher)
        keep = position_min(keep, publisher_position(relay->publisher));
    if (relay->temporary)
        keep = position_min(keep, relay->temporary_hold);
    bool evicted = log_evict(relay->log, keep, down_to_bytes, error);
    if (!evicted)
        relay_log_failed(relay, error);
    return evicted;
}

void intake_write_failed(struct relay *relay, const walfan_error *why)
{
    walfan_error error;
    if (why->code == ERROR_NOT_FOUND) {
        relay_log_failed(relay, why);
    } else if (!why->retryable) {
        relay_end(relay, why);
    } else {
        /* The disk is full. What everyone has acknowledged can go. */
        intake_fail(relay, why);
        if (!relay->ended)
            evict(relay, 0, &error);
    }
}

static void note_full(struct relay *relay)
{
    struct intake *intake = relay->intake;
    const struct subscription *holder = subscriptions_holder(relay);
    if (!holder)
        return; /* the publisher is catching up */
    /* What has been acknowledged can be evicted only once that is saved. */
    if (holder->state.acked.lsn >= relay->log->segments[0]->end_lsn) {
        confirm_demand(&relay->confirm);
        return;
    }
    snprintf(intake->stalled, sizeof intake->stalled,
             "the log is full: waiting for subscription \"%s\"", holder->state.name);
    /* The last warning may have named one that was only a moment behind. This one will stay. */
    bool new_cause = !holder->group.count && intake->warned_of &&
                     strcmp(intake->warned_of, holder->state.name) != 0;
    if (new_cause || relay->now_ms >= intake->next_full_warning_ms) {
        intake->next_full_warning_ms = relay->now_ms + FULL_WARNING_MS;
        xreplace(&intake->warned_of, holder->state.name);
        walfan_error warning;
        error_set(&warning, ERROR_LIMIT, "%s, which is at %s", intake->stalled,
                  position_text(holder->state.acked).text);
        error_hint(&warning, "No subscription gets newer changes meanwhile. Start its subscriber, "
                             "drop it with \"walfan subscription drop\", or raise --log-size.");
        logger_report(LOGGER_WARNING, &warning);
    }
}

/* The limit holds between transactions only, so that one of any size can pass. */
static bool check_room(struct relay *relay, walfan_error *error)
{
    struct log *log = relay->log;
    struct intake *intake = relay->intake;
    intake->full = false;
    intake->stalled[0] = '\0';
    if (log_size_bytes(log) < log->limit_bytes)
        return true;
    if (!log_in_transaction(log) && !log_flush(log, error))
        return false;
    if (!evict(relay, log->limit_bytes, error))
        return false;
    intake->full = !log_in_transaction(log) && log_size_bytes(log) >= log->limit_bytes;
    if (intake->full)
        note_full(relay);
    return true;
}

struct round {
    struct log *log;
    bool log_failed;
};

static bool take_frame(void *context, struct slice frame, walfan_error *error)
{
    struct round *round = context;
    round->log_failed = !log_append(round->log, frame, error);
    return !round->log_failed;
}

static bool read_round(struct relay *relay, struct round *round, walfan_error *error)
{
    struct intake *intake = relay->intake;
    struct log *log = relay->log;
    uint64_t start_bytes = log->totals.bytes;
    uint64_t checked_size = 0;
    bool heard = false;
    int64_t deadline_ms = clock_monotonic_ms() + ROUND_MS;
    for (;;) {
        if (log_last_segment(log)->size != checked_size) {
            round->log_failed = !check_room(relay, error);
            checked_size = log_last_segment(log)->size;
        }
        if (round->log_failed || intake->full)
            break;
        if (log->totals.bytes - start_bytes >= ROUND_BYTES || clock_monotonic_ms() >= deadline_ms) {
            relay_wake_by(relay, relay->now_ms);
            break;
        }
        struct replication_news news;
        uint64_t bytes = log->totals.bytes;
        if (!replication_read(intake->replication, take_frame, round, &news, error))
            return false;
        if (news.kind == NEWS_NONE)
            break;
        heard = true;
        log_advance(log, news.lsn);
        /* A keepalive means that the server has caught up. */
        if (log->totals.bytes != bytes || news.kind == NEWS_PROGRESS)
            intake->delay_us =
                news.kind == NEWS_DATA ? news.sent_time_us - log->last_commit_time_us : 0;
    }
    if (heard && intake->delay_us > BACKLOG_US &&
        log->totals.bytes - start_bytes < PAUSE_BELOW_BYTES)
        intake->paused_until_ms =
            relay->now_ms +
            (replication_is_over_tcp(intake->replication) ? TCP_PAUSE_MS : UNIX_PAUSE_MS);
    round->log_failed = round->log_failed || !log_flush(log, error);
    return !round->log_failed;
}

void intake_confirm(struct relay *relay)
{
    struct intake *intake = relay->intake;
    walfan_error error;
    if (intake->replication && !replication_tend(intake->replication, relay->confirm.saved_lsn,
                                                 !intake->full, relay->now_ms, &error))
        intake_fail(relay, &error);
}

static bool is_paused(const struct relay *relay)
{
    return relay->now_ms < relay->intake->paused_until_ms;
}

void intake_step(struct relay *relay)
{
    struct round round = {.log = relay->log};
    walfan_error error;
    if (!relay->intake->replication)
        reconnect(relay);
    else if (is_paused(relay) || read_round(relay, &round, &error))
        intake_confirm(relay);
    else if (round.log_failed)
        intake_write_failed(relay, &error);
    else
        intake_fail(relay, &error);
    if (is_paused(relay))
        relay_wake_by(relay, relay->intake->paused_until_ms);
}

int intake_socket(const struct relay *relay)
{
    const struct intake *intake = relay->intake;
    bool reading = intake->replication && !intake->full && !is_paused(relay) &&
                   !replication_is_held(intake->replication);
    return reading ? replication_socket(intake->replication) : -1;
}

struct replication *intake_replication(const struct relay *relay)
{
    return relay->intake->replication;
}

bool intake_connected(const struct relay *relay)
{
    return relay->intake->replication != NULL;
}

bool intake_reconnecting(const struct relay *relay)
{
    return relay->intake->reconnecting;
}

bool intake_log_full(const struct relay *relay)
{
    return relay->intake->full;
}

const char *intake_stalled(const struct relay *relay)
{
    return relay->intake->stalled;
}
