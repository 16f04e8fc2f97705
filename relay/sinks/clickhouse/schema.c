/*
 * ClickHouse has no transactions, so a crash can leave a change half made, and it is then made
 * again. Each step either bears repeating, or comes after the request for a snapshot.
 */
#include "sinks/clickhouse/schema.h"

#include "format/shape.h"
#include "format/value.h"
#include "sinks/clickhouse/field.h"
#include "sinks/clickhouse/notes.h"
#include "sinks/clickhouse/tsv.h"

struct change {
    struct sink_worker *worker;
    struct ch_server *server;
    const walfan_table *table;
    const walfan_table *before;
    struct target_name target;
    char *quoted;
    struct ch_catalog *catalog;
    bool snapshot_asked;
    walfan_error *error;
};

/* Which source table a target table is the copy of: its oid, a space and its name. */
struct owner {
    struct buf text;
    uint32_t oid; /* 0 if the sink has never written to it */
    const char *name;
};

static bool run(struct change *change)
{
    return ch_server_run(change->server, NULL, change->error);
}

static bool reread(struct change *change)
{
    return ch_catalog_read(change->server, change->target, change->catalog, change->error);
}

static bool ask_snapshot(struct change *change, const char *why)
{
    if (!change->snapshot_asked)
        change->snapshot_asked =
            sink_request_snapshot(change->worker, change->table, why, change->error);
    return change->snapshot_asked;
}

static struct note owner_note(const char *quoted)
{
    return (struct note){"", "owner", quoted};
}

static bool read_owner(struct change *change, const char *quoted, struct owner *owner)
{
    char *end;
    if (!ch_notes_get(change->server, owner_note(quoted), &owner->text, change->error))
        return false;
    owner->oid = (uint32_t)strtoul(buf_text(&owner->text), &end, 10);
    owner->name = end + (*end == ' ');
    return true;
}

bool ch_schema_rekeyed(const walfan_table *before, const walfan_table *after)
{
    struct shape_diff diff = shape_compare(before, after);
    /* A row without a key is known by the hash of all its values. */
    bool keyless = walfan_table_key_count(after) == 0;
    bool rekeyed = diff.key_changed;

    for (size_t i = 0; i < diff.count; i++) {
        const struct shape_change *each = &diff.changes[i];
        if (keyless)
            rekeyed |= each->kind != SHAPE_RENAMED;
        else if (each->before && each->after && walfan_column_is(each->after, WALFAN_COLUMN_KEY))
            rekeyed |= each->kind == SHAPE_RENAMED ||
                       ch_retyping(each->before, each->after) != RETYPING_NONE;
    }
    shape_diff_free(&diff);
    return rekeyed;
}

/* ---- Columns ---- */

static struct buf *begin_alter(struct change *change, const char *action, const char *column)
{
    struct buf *sql = &change->server->sql;
    buf_printf(sql, "ALTER TABLE %s %s ", change->quoted, action);
    tsv_put_name(sql, column);
    buf_put_byte(sql, ' ');
    return sql;
}

static bool drop_column(struct change *change, const walfan_column *column)
{
    begin_alter(change, "DROP COLUMN IF EXISTS", walfan_column_name(column));
    return run(change);
}

static bool modify_column(struct change *change, const char *name, struct ch_type type)
{
    ch_type_put(begin_alter(change, "MODIFY COLUMN", name), type);
    return run(change);
}

/* If another column has or had one of the names, a repeated call could not tell which is which. */
static bool rename_column(struct change *change, const struct shape_change *each)
{
    const char *old_name = walfan_column_name(each->before);
    const char *new_name = walfan_column_name(each->after);

    if (walfan_table_find_column(change->before, new_name) >= 0 ||
        walfan_table_find_column(change->table, old_name) >= 0)
        return ask_snapshot(change, "its columns have traded names") &&
               drop_column(change, each->before) && drop_column(change, each->after);
    struct buf *sql = begin_alter(change, "RENAME COLUMN IF EXISTS", old_name);
    buf_put_text(sql, "TO ");
    tsv_put_name(sql, new_name);
    return run(change);
}

/* A cast that failed on some row would block every later change to the table. */
static bool retype_column(struct change *change, const struct shape_change *each)
{
    enum ch_retyping retyping = ch_retyping(each->before, each->after);
    if (retyping == RETYPING_NONE)
        return true;
    if (retyping == RETYPING_REPLACES)
        return ask_snapshot(change, "a column has another type") &&
               drop_column(change, each->after);
    if (!reread(change))
        return false;

    const char *name = walfan_column_name(each->after);
    const struct ch_catalog_column *column = ch_catalog_find(change->catalog, name);
    struct ch_type narrow = ch_type_parse(column ? column->type : "");
    struct ch_type wide = ch_type_for(each->after, &change->server->rules);
    wide.nullable = narrow.nullable;
    return !ch_type_holds(wide, narrow) || wide.size == narrow.size ||
           modify_column(change, name, wide);
}

static bool follow_columns(struct change *change)
{
    struct shape_diff diff = shape_compare(change->before, change->table);
    bool ok = true;
    for (size_t i = 0; ok && i < diff.count; i++) {
        const struct shape_change *each = &diff.changes[i];
        if (each->kind == SHAPE_DROPPED)
            ok = drop_column(change, each->before);
        else if (each->kind == SHAPE_RENAMED)
            ok = rename_column(change, each);
        else if (each->kind == SHAPE_RETYPED)
            ok = retype_column(change, each);
    }
    shape_diff_free(&diff);
    return ok && reread(change);
}

/*
 * The type, and the DEFAULT that gives old rows their value. If the usual type cannot hold that
 * value, every old row would be a rejected one, so the column is made a String.
 */
static void put_added_type(struct buf *sql, const walfan_column *column, struct ch_rules rules)
{
    const walfan_value *missing = walfan_column_missing(column);
    struct ch_type type = ch_type_for(column, &rules);
    struct field_writer writer = {.rules = rules};
    struct buf field = {0};
    bool has_default = value_known(missing) && walfan_value_kind(missing) != WALFAN_NULL;

    if (has_default && !ch_field_put(&writer, &field, missing, column, type)) {
        type = ch_type_for_text(column);
        field.size = 0;
        ch_field_put(&writer, &field, missing, column, type);
    }
    ch_type_put(sql, type);
    if (has_default) {
        buf_put_text(sql, " DEFAULT CAST('");
        if (type.array)
            tsv_put_escaped(sql, buf_slice(&field), false);
        else
            buf_put(sql, field.data, field.size);
        buf_put_text(sql, "' AS ");
        ch_type_put(sql, type);
        buf_put_byte(sql, ')');
    }
    ch_field_writer_free(&writer);
    buf_free(&field);
}

static bool add_column(struct change *change, const walfan_column *column)
{
    /* Where the runner has seen the column come, it has looked after this. */
    bool is_new = change->before && shape_find_column(change->before, column) < 0;
    if (!is_new && !ask_snapshot(change, "the target lacked one of its columns"))
        return false;
    put_added_type(begin_alter(change, "ADD COLUMN IF NOT EXISTS", walfan_column_name(column)),
                   column, change->server->rules);
    return run(change);
}

/* Adds the columns that are missing, and allows NULL where the source does. */
static bool complete_columns(struct change *change)
{
    bool changed = false;
    for (size_t i = 0; i < walfan_table_column_count(change->table); i++) {
        const walfan_column *column = walfan_table_column(change->table, i);
        const struct ch_catalog_column *found =
            ch_catalog_find(change->catalog, walfan_column_name(column));
        struct ch_type type = ch_type_parse(found ? found->type : "");
        bool too_strict =
            type.kind && !type.array && !type.nullable && ch_type_for_text(column).nullable;

        type.nullable = true;
        if (!found ? !add_column(change, column)
                   : too_strict && !modify_column(change, found->name, type))
            return false;
        changed |= !found || too_strict;
    }
    return !changed || reread(change);
}

/* ---- Tables ---- */

static void put_key(struct buf *sql, const walfan_table *table)
{
    if (walfan_table_key_count(table) == 0)
        buf_put_text(sql, KEYLESS_KEY);
    for (size_t i = 0; i < walfan_table_key_count(table); i++) {
        buf_put_text(sql, i ? ", " : "");
        tsv_put_name(sql,
                     walfan_column_name(walfan_table_column(table, walfan_table_key(table, i))));
    }
}

static bool create_table(struct change *change)
{
    struct buf *sql = &change->server->sql;
    if (!ch_server_create_database(change->server, change->target.schema, change->error))
        return false;

    buf_printf(sql, "CREATE TABLE IF NOT EXISTS %s (", change->quoted);
    for (size_t i = 0; i < walfan_table_column_count(change->table); i++) {
        const walfan_column *column = walfan_table_column(change->table, i);
        tsv_put_name(sql, walfan_column_name(column));
        buf_put_byte(sql, ' ');
        ch_type_put(sql, ch_type_for(column, &change->server->rules));
        buf_put_text(sql, ", ");
    }
    if (walfan_table_key_count(change->table) == 0)
        buf_put_text(sql, HASH_COLUMN " UInt128, " ID_COLUMN " UInt128, ");
    buf_put_text(sql, VERSION_COLUMN " UInt128, " DELETED_COLUMN " UInt8) ENGINE = " ENGINE
                                     " ORDER BY (");
    put_key(sql, change->table);
    buf_put_text(sql, ") " DURABLE_SETTINGS);
    return run(change) && reread(change);
}

static bool rename_table(struct change *change, struct target_name old, const char *old_quoted)
{
    struct ch_catalog old_catalog = {0};
    struct owner owner = {0};
    bool ok = ch_catalog_read(change->server, old, &old_catalog, change->error) &&
              read_owner(change, old_quoted, &owner);
    bool movable = old_catalog.engine && !change->catalog->engine &&
                   owner.oid == walfan_table_oid(change->table);
    ch_catalog_free(&old_catalog);
    buf_free(&owner.text);

    if (!ok || !movable)
        return ok && ask_snapshot(change, "its copy could not be renamed");
    if (!ch_server_create_database(change->server, change->target.schema, change->error))
        return false;
    buf_printf(&change->server->sql, "RENAME TABLE %s TO %s", old_quoted, change->quoted);
    return run(change) && reread(change);
}

static bool follow_name(struct change *change, bool *renamed)
{
    struct target_name old = sink_target_name(change->worker, change->before);
    char *old_quoted = ch_catalog_quote(old);
    *renamed = strcmp(old_quoted, change->quoted) != 0;
    bool ok = !*renamed || rename_table(change, old, old_quoted);
    free(old_quoted);
    return ok;
}

static bool check_names(const struct change *change)
{
    for (size_t i = 0; i < walfan_table_column_count(change->table); i++) {
        const char *name = walfan_column_name(walfan_table_column(change->table, i));
        if (starts_with(name, OWN_PREFIX)) {
            error_format(change->error, ERROR_FAILED,
                         "column \"%s\" of %s has a name that the sink keeps for itself", name,
                         change->quoted);
            return error_hint(change->error, "Rename it, or leave it out of the publication.");
        }
    }
    return true;
}

static bool unsuitable(const struct change *change)
{
    struct buf key = {0};
    put_key(&key, change->table);
    error_format(change->error, ERROR_FAILED, "table %s exists, but cannot hold a copy",
                 change->quoted);
    error_format_hint(change->error,
                      "It needs a UInt128 " VERSION_COLUMN ", ENGINE = " ENGINE " and ORDER BY "
                      "(%s), and no other column in PARTITION BY. Drop it, or use --rename.",
                      buf_text(&key));
    buf_free(&key);
    return false;
}

/* Only a table that the sink has written to is ever dropped. */
static bool bring_into_shape(struct change *change, bool ours)
{
    if (!change->catalog->engine)
        return create_table(change);
    bool has_key = ch_catalog_has_key(change->catalog, change->table);
    if (!ch_catalog_replaces(change->catalog) || (!has_key && !ours))
        return unsuitable(change);

    if (ours &&
        (!has_key || (change->before && ch_schema_rekeyed(change->before, change->table)))) {
        if (!ask_snapshot(change, "its rows have another key"))
            return false;
        buf_printf(&change->server->sql, "DROP TABLE %s SYNC", change->quoted);
        return run(change) && create_table(change);
    }
    return (!change->before || !ours || follow_columns(change)) && complete_columns(change);
}

/* A table that was dropped and made anew, or swapped for another, takes over the copy. */
static bool settle_owner(struct change *change, const struct owner *owner, const char *source)
{
    bool exists = change->catalog->engine != NULL;
    if (owner->oid == walfan_table_oid(change->table))
        return exists || ask_snapshot(change, "its copy is gone");
    if (!exists || !owner->oid)
        return true;
    if (strcmp(owner->name, source) != 0) {
        error_format(change->error, ERROR_FAILED, "table %s is the copy of %s, and not of %s",
                     change->quoted, owner->name, source);
        return error_hint(change->error, "Two tables cannot share a copy. Drop it, or change "
                                         "--rename.");
    }
    change->before = NULL;
    return ask_snapshot(change, "another table had its name");
}

static bool follow(struct change *change, struct owner *owner, struct buf *claim)
{
    const walfan_table *table = change->table;
    bool renamed = false;

    buf_printf(claim, "%u ", walfan_table_oid(table));
    size_t name_start = claim->size;
    name_put_table(claim, walfan_table_schema(table), walfan_table_name(table));

    if (!check_names(change) || !reread(change) || !read_owner(change, change->quoted, owner) ||
        !settle_owner(change, owner, buf_text(claim) + name_start))
        return false;
    bool written_to = change->catalog->engine && owner->oid;
    if (change->before && !follow_name(change, &renamed))
        return false;
    if (!bring_into_shape(change, written_to || (renamed && !change->snapshot_asked)))
        return false;
    return slice_equal(buf_slice(claim), buf_slice(&owner->text)) ||
           ch_notes_set(change->server, owner_note(change->quoted), buf_text(claim), change->error);
}

bool ch_schema_follow(struct sink_worker *worker, struct ch_server *server,
                      const walfan_table *table, const walfan_table *before,
                      struct ch_catalog *catalog, walfan_error *error)
{
    struct target_name target = sink_target_name(worker, table);
    struct change change = {
        .worker = worker,
        .server = server,
        .table = table,
        .before = before,
        .target = target,
        .quoted = ch_catalog_quote(target),
        .catalog = catalog,
        .error = error,
    };
    struct owner owner = {0};
    struct buf claim = {0};
    bool ok = follow(&change, &owner, &claim);
    buf_free(&claim);
    buf_free(&owner.text);
    free(change.quoted);
    return ok;
}
