/*
 * Follows each table's shape. The latest one that the target was prepared for is kept as a note,
 * "1:" and the first event that had it, so that a change is acted on once, in the stream's order.
 */
#include "base/logger.h"
#include "format/shape.h"
#include "format/value.h"
#include "sinks/copies.h"
#include "sinks/worker.h"

#define NOTE_FORMAT "1:"

bool sink_request_all(struct sink_worker *worker, walfan_error *error)
{
    if (!walfan_request_snapshot(worker->runner->client, NULL, NULL, error))
        return false;
    worker->runner->snapshots_asked++;
    return true;
}

bool sink_request_snapshot(struct sink_worker *worker, const walfan_table *table, const char *why,
                           walfan_error *error)
{
    struct buf name = {0};
    name_put_table(&name, walfan_table_schema(table), walfan_table_name(table));
    bool ok = walfan_request_snapshot(worker->runner->client, buf_text(&name), NULL, error);

    if (ok) {
        logger_info("asked for a new snapshot of table %s, because %s", buf_text(&name), why);
        worker->runner->snapshots_asked++;
    } else if (error->code == ERROR_NOT_FOUND) {
        /* Since the event, the table was dropped or renamed, or has left the stream. */
        logger_warning("table %s needs a new snapshot, because %s, but: %s", buf_text(&name), why,
                       error->message);
        map_put(&worker->misnamed, walfan_table_oid(table), worker);
        ok = true;
    } else {
        error_format_context(error, "table %s needs a new snapshot, because %s", buf_text(&name),
                             why);
    }
    buf_free(&name);
    return ok;
}

/* Why the copy cannot follow by itself, or NULL. */
static const char *reason_for_snapshot(enum sink_copy copy, const struct shape_diff *diff)
{
    if (copy == SINK_LOG)
        return NULL;
    if (diff->maybe_rewritten)
        return "it may have been rewritten";
    if (copy == SINK_DOCUMENTS && (diff->count || diff->table_renamed || diff->key_changed))
        return "its shape has changed";
    for (size_t i = 0; i < diff->count; i++)
        if (diff->changes[i].kind == SHAPE_ADDED &&
            !value_known(walfan_column_missing(diff->changes[i].after)))
            return "the source cannot tell what its old rows hold in a new column";
    return NULL;
}

static bool recall(struct sink_worker *worker, uint32_t oid, walfan_batch **last,
                   walfan_error *error)
{
    const struct sink_type *type = worker->runner->type;
    const char *kept = map_get(&worker->runner->shape_notes, oid);
    struct buf note = {0};

    if (kept)
        buf_put_text(&note, kept);
    bool ok = !type->recall || type->recall(worker->sink, oid, &note, error);
    if (ok && note.size && !starts_with(buf_text(&note), NOTE_FORMAT)) {
        error_format(error, ERROR_FAILED, "the target has a table's shape in an unknown format");
        ok = error_hint(error, "A newer walfan may have written it. Run that one.");
    } else if (ok && note.size) {
        *last = copy_from_hex(slice_of_text(buf_text(&note) + strlen(NOTE_FORMAT)), error);
        ok = *last != NULL;
    }
    buf_free(&note);
    return ok;
}

bool sink_displace_shape(struct sink_worker *worker, uint32_t table_oid, walfan_batch **note,
                         walfan_error *error)
{
    map_remove(&worker->ready, table_oid);
    return recall(worker, table_oid, note, error);
}

static bool remember(struct sink_worker *worker, const walfan_event *event, walfan_error *error)
{
    const struct sink_type *type = worker->runner->type;
    uint32_t oid = walfan_table_oid(walfan_event_table(event));
    struct buf note = {0};

    buf_put_text(&note, NOTE_FORMAT);
    copy_put_hex(&note, event, false);
    if (!type->remember) {
        free(map_put(&worker->runner->shape_notes, oid, buf_text(&note)));
        return true;
    }
    bool ok = type->remember(worker->sink, oid, buf_text(&note), error);
    buf_free(&note);
    return ok;
}

static bool prepare(struct sink_worker *worker, const walfan_table *table,
                    const walfan_table *before, walfan_error *error)
{
    const struct sink_type *type = worker->runner->type;
    if (!type->prepare || type->prepare(worker->sink, table, before, error))
        return true;
    /* There is no row to blame. */
    if (error->code == SINK_REFUSED)
        error->code = ERROR_FAILED;
    return false;
}

/* The snapshot is asked for before the note is written, so that a crash cannot lose it. */
static bool follow(struct sink_worker *worker, const walfan_event *event,
                   const walfan_table *before, walfan_error *error)
{
    const walfan_table *table = walfan_event_table(event);
    struct shape_diff diff = before ? shape_compare(before, table) : (struct shape_diff){0};
    const char *why = reason_for_snapshot(worker->runner->type->copy, &diff);
    bool differs = diff.count || diff.table_renamed || diff.key_changed;
    if (diff.table_renamed && map_remove(&worker->misnamed, walfan_table_oid(table)))
        why = "it needed one under its old name";
    shape_diff_free(&diff);

    /* A rewrite asks by itself, and a snapshot of the whole table is what is wanted. */
    if (walfan_event_op(event) == WALFAN_REWRITE || walfan_event_is(event, WALFAN_WHOLE_TABLE))
        why = NULL;
    if (differs) {
        worker->runner->reshapes++;
        worker->reshapes_seen++;
    }
    return prepare(worker, table, differs ? before : NULL, error) &&
           (!why || sink_request_snapshot(worker, table, why, error)) &&
           remember(worker, event, error);
}

static bool prepare_locked(struct sink_worker *worker, const walfan_event *event,
                           walfan_error *error)
{
    const walfan_table *table = walfan_event_table(event);
    walfan_batch *batch = NULL;

    if (!recall(worker, walfan_table_oid(table), &batch, error))
        return false;
    if (!batch)
        return follow(worker, event, NULL, error);

    const walfan_event *last = walfan_batch_event(batch, 0);
    const walfan_table *known = walfan_event_table(last);
    bool same = walfan_table_id(known) == walfan_table_id(table);
    bool ok;
    if (!strstr(worker->stream, walfan_batch_stream_id(batch))) {
        ok = follow(worker, event, NULL, error);
    } else if (!same &&
               position_before(walfan_event_position(last), walfan_event_position(event))) {
        ok = follow(worker, event, known, error);
    } else {
        worker->later_shape = same ? NULL : known;
        ok = prepare(worker, table, NULL, error);
        worker->later_shape = NULL;
    }
    walfan_batch_free(batch);
    return ok;
}

const walfan_table *sink_later_shape(const struct sink_worker *worker)
{
    return worker->later_shape;
}

bool shapes_ready(struct sink_worker *worker, const walfan_table *table)
{
    /* Old events can come again to a worker that never saw the shape which the target has now. */
    unsigned reshapes = worker->runner->reshapes;
    if (worker->reshapes_seen != reshapes)
        map_clear(&worker->ready);
    worker->reshapes_seen = reshapes;

    const walfan_table *ready = map_get(&worker->ready, walfan_table_oid(table));
    return ready && walfan_table_id(ready) == walfan_table_id(table);
}

bool shapes_prepare(struct sink_worker *worker, const walfan_event *event, walfan_error *error)
{
    const walfan_table *table = walfan_table_retain(walfan_event_table(event));

    pthread_mutex_lock(&worker->runner->shape_lock);
    bool ok = prepare_locked(worker, event, error);
    pthread_mutex_unlock(&worker->runner->shape_lock);

    const walfan_table *spare = table;
    if (ok) {
        spare = map_put(&worker->prepared, walfan_table_oid(table), (void *)table);
        map_put(&worker->ready, walfan_table_oid(table), (void *)table);
    }
    if (spare)
        walfan_table_release(spare);
    return ok;
}

void shapes_forget(struct sink_worker *worker)
{
    size_t at = 0;
    for (const walfan_table *table; (table = map_next(&worker->prepared, &at));)
        walfan_table_release(table);
    map_clear(&worker->prepared);
    map_clear(&worker->ready);
}
