/* The connections that read chunks. Subscriptions take turns at them, a chunk at a time. */
#include "daemon/snapshots.h"

#include "base/logger.h"
#include "source/snapshot_reader.h"

#define RETRY_MS 1000
#define RECHECK_MS 50
#define IDLE_CONNECTION_MS 5000
#define CHUNKS_A_SECOND 10 /* under a rate limit */
/* A table without a key is read in one transaction, which a stalled subscriber must not prolong. */
#define FIRST_STALL_LIMIT_MS 60000

struct snapshot_lane {
    struct worker *worker;
    struct database *database;
    struct snapshot_reader *reader;
    bool busy;
    bool connected;
    int64_t used_ms;
    uint64_t open_watermark; /* of a read that has more rows, which ties the lane to its copy */
};

struct read_job {
    struct job job;
    struct relay *relay;
    struct subscription *subscription; /* NULL once nobody wants the result */
    struct snapshot_lane *lane;
    uint64_t serial;
    uint32_t table_oid;
    char *condition;
    char *writers;
    struct chunk_request request; /* NEED_NOTHING closes the connection */
    struct chunk chunk;
};

struct snapshots *snapshots_new(const struct relay *relay)
{
    struct snapshots *snapshots = xcalloc(1, sizeof *snapshots);
    snapshots->lane_count = relay->config->snapshot_connections;
    snapshots->lanes = xcalloc(snapshots->lane_count, sizeof *snapshots->lanes);
    return snapshots;
}

void snapshots_free(struct snapshots *snapshots)
{
    for (size_t i = 0; i < snapshots->lane_count; i++) {
        struct snapshot_lane *lane = &snapshots->lanes[i];
        if (!lane->worker)
            continue;
        database_interrupt(lane->database);
        worker_stop(lane->worker);
        snapshot_reader_free(lane->reader);
        database_free(lane->database);
    }
    free(snapshots->lanes);
    free(snapshots->forgotten);
    free(snapshots);
}

void snapshots_collect(struct relay *relay)
{
    for (size_t i = 0; i < relay->snapshots->lane_count; i++)
        if (relay->snapshots->lanes[i].busy)
            worker_collect(relay->snapshots->lanes[i].worker);
}

void snapshots_abandon_read(struct subscription *subscription)
{
    if (subscription->snapshots.job)
        subscription->snapshots.job->subscription = NULL;
    subscription->snapshots.job = NULL;
}

static bool run_job(struct job *job)
{
    struct read_job *read = (struct read_job *)job;
    struct snapshot_reader *reader = read->lane->reader;
    if (read->request.need == NEED_NOTHING) {
        snapshot_reader_rest(reader);
        return true;
    }
    if (read->request.need == NEED_SETTLE)
        return snapshot_find_writers(reader, read->table_oid, &read->writers, &job->error);
    return snapshot_read(reader, read->table_oid, read->condition, &read->request, &read->chunk,
                         &job->error);
}

static void wait_for(struct relay *relay, struct snapshot_queue *queue, int64_t wait_ms,
                     char *detail)
{
    free(queue->tasks[queue->current].state.detail);
    queue->tasks[queue->current].state.detail = detail;
    queue->next_read_ms = relay->now_ms + wait_ms;
}

static void take_result(struct relay *relay, struct subscription *subscription,
                        struct read_job *read)
{
    struct snapshot_queue *queue = &subscription->snapshots;
    const struct snapshot_state *task = &queue->tasks[queue->current].state;
    struct copy *copy = subscription->feed.copy;
    size_t rows = read->chunk.count;
    if (!read->job.ok) {
        copy_answer_none(copy, false);
        wait_for(relay, queue, RETRY_MS, xstrdup(read->job.error.message));
        if (!read->job.error.retryable && !copy->cancelled)
            snapshots_give_up(relay, subscription, &read->job.error);
    } else if (read->request.need == NEED_SETTLE) {
        xreplace(&queue->writers, read->writers);
        copy_answer_none(copy, !*queue->writers);
        if (*queue->writers)
            wait_for(relay, queue, RECHECK_MS,
                     xprintf("waiting for transactions that are writing to the table: %.200s",
                             queue->writers));
    } else if (!copy_answer(copy, &read->chunk)) {
        wait_for(relay, queue, RECHECK_MS, xstrdup("waiting for a commit to become visible"));
    } else if (!copy->cancelled) {
        wait_for(relay, queue,
                 task->rows_per_second ? (int64_t)(rows * 1000 / task->rows_per_second) : 0,
                 xstrdup(""));
    }
    snapshots_acknowledge(relay, subscription);
}

static void read_done(struct job *job)
{
    struct read_job *read = (struct read_job *)job;
    struct snapshot_lane *lane = read->lane;
    const struct chunk *chunk = &read->chunk;
    lane->busy = false;
    lane->connected = read->request.need != NEED_NOTHING;
    lane->used_ms = read->relay->now_ms;
    lane->open_watermark =
        job->ok && chunk->count && chunk->keyless && !chunk->scan_ended ? chunk->watermark : 0;

    struct subscription *subscription = read->subscription;
    if (subscription) {
        subscription->snapshots.job = NULL;
        if (subscription->feed.copy->serial == read->serial)
            take_result(read->relay, subscription, read);
    }
    chunk_free(&read->chunk);
    buf_free(&read->request.last_key);
    buf_free(&read->request.rereads);
    free(read->condition);
    free(read->writers);
    free(read);
}

static struct read_job *new_job(struct relay *relay, struct snapshot_lane *lane)
{
    struct read_job *read = xmalloc(sizeof *read);
    *read =
        (struct read_job){.job = {.run = run_job, .done = read_done}, .relay = relay, .lane = lane};
    lane->busy = true;
    return read;
}

static bool start_lane(struct relay *relay, struct snapshot_lane *lane)
{
    walfan_error error;
    lane->worker = worker_start(relay->host->wake_fd, &error);
    if (!lane->worker) {
        relay_end(relay, &error);
        return false;
    }
    worker_run_in_background(lane->worker);
    lane->database = database_new(&relay->config->source);
    lane->reader =
        snapshot_reader_new(lane->database, relay->stream.publication, relay->stream.plugin,
                            (unsigned)(lane - relay->snapshots->lanes));
    return true;
}

static bool wants_read(struct relay *relay, const struct subscription *subscription)
{
    const struct snapshot_queue *queue = &subscription->snapshots;
    if (!subscription->feed.copy || !subscription->feed_placed || queue->job || queue->failure ||
        !copy_need(subscription->feed.copy))
        return false;
    if (queue->next_read_ms > relay->now_ms)
        relay_wake_by(relay, queue->next_read_ms);
    return queue->next_read_ms <= relay->now_ms;
}

static void start_read(struct relay *relay, struct snapshot_lane *lane,
                       struct subscription *subscription)
{
    if (!lane->worker && !start_lane(relay, lane))
        return;
    struct snapshot_queue *queue = &subscription->snapshots;
    const struct snapshot_state *task = &queue->tasks[queue->current].state;
    struct copy *copy = subscription->feed.copy;
    struct read_job *read = queue->job = new_job(relay, lane);
    read->subscription = subscription;
    read->table_oid = task->table_oid;
    read->condition = xstrdup(task->condition);
    if (!copy->settling) {
        free(queue->writers);
        queue->writers = NULL;
    }
    read->writers = queue->writers ? xstrdup(queue->writers) : NULL;
    copy_ask(copy, relay->log->end_lsn,
             task->rows_per_second ? task->rows_per_second / CHUNKS_A_SECOND + 1 : SIZE_MAX,
             &read->request);
    read->serial = copy->serial;
    worker_submit(lane->worker, &read->job);
}

static void step_open_lane(struct relay *relay, struct snapshot_lane *lane)
{
    struct subscription *owner = NULL;
    for (size_t i = 0; i < relay->subscription_count; i++) {
        const struct copy *copy = relay->subscriptions[i]->feed.copy;
        if (copy && copy->streaming_lsn == lane->open_watermark)
            owner = relay->subscriptions[i];
    }
    if (owner && wants_read(relay, owner)) {
        start_read(relay, lane, owner);
        return;
    }
    if (owner) {
        int64_t limit_ms = MAX(owner->snapshots.stall_limit_ms, FIRST_STALL_LIMIT_MS);
        if (relay->now_ms - lane->used_ms < limit_ms)
            return;
        /* Twice as long the next time, so that a subscriber which is only slow gets through. */
        owner->snapshots.stall_limit_ms = 2 * limit_ms;
        logger_warning("subscription \"%s\" has stalled in the snapshot of a table without a key, "
                       "which will start again",
                       owner->state.name);
        copy_answer_none(owner->feed.copy, false);
    }
    worker_submit(lane->worker, &new_job(relay, lane)->job);
}

static void step_free_lane(struct relay *relay, struct snapshot_lane *lane)
{
    for (size_t tried = 0; tried < relay->subscription_count; tried++) {
        struct subscription *subscription =
            relay->subscriptions[relay->snapshots->next_turn++ % relay->subscription_count];
        if (wants_read(relay, subscription) && copy_need(subscription->feed.copy) != NEED_MORE) {
            start_read(relay, lane, subscription);
            return;
        }
    }
    if (lane->connected && relay->now_ms - lane->used_ms >= IDLE_CONNECTION_MS)
        worker_submit(lane->worker, &new_job(relay, lane)->job);
}

void snapshots_step(struct relay *relay)
{
    for (size_t i = 0; i < relay->snapshots->lane_count; i++) {
        struct snapshot_lane *lane = &relay->snapshots->lanes[i];
        if (!lane->busy && lane->open_watermark)
            step_open_lane(relay, lane);
        else if (!lane->busy)
            step_free_lane(relay, lane);
    }
}
