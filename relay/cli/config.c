#include "cli/config.h"

#include <stdio.h>

#include "base/ini.h"
#include "base/utf8.h"

#define LARGEST_FILE_BYTES ((size_t)1 << 20)

struct reader {
    const struct invocation *invocation;
    struct option_list allowed; /* in the current section */
    enum option_origin origin;  /* ORIGIN_DEFAULT if the section is another command's */
};

static void enter(struct reader *reader, struct option_list allowed, enum option_origin origin)
{
    free(reader->allowed.items);
    reader->allowed = allowed;
    reader->origin = origin;
}

static bool open_section(struct reader *reader, const char *section, walfan_error *error)
{
    const struct invocation *invocation = reader->invocation;
    if (strcmp(section, "walfan") == 0) {
        enter(reader, registry_options(NULL, NULL), ORIGIN_FILE);
        return true;
    }
    const char *dash = strchr(section, '-');
    char *name = xstrndup(section, strcspn(section, "-"));
    const struct command *command = registry_require(name, error);
    free(name);
    struct command_variant variant = {0};
    if (!command || (dash && !registry_require_variant(command, dash + 1, &variant, error)))
        return error_wrap(error, "section [%s]", section);

    bool ours = command == invocation->command &&
                (!dash || strcmp(variant.name, invocation->variant.name) == 0);
    enum option_origin origin = dash ? ORIGIN_FILE_SUBSECTION : ORIGIN_FILE_SECTION;
    enter(reader, registry_options(command, dash ? &variant : NULL),
          ours ? origin : ORIGIN_DEFAULT);
    return true;
}

static bool refuse_key(const struct reader *reader, const struct ini_entry *entry,
                       walfan_error *error)
{
    const char *nearest = option_list_nearest(&reader->allowed, entry->key);
    if (*entry->section)
        error_format(error, ERROR_INVALID, "unknown key \"%s\" in section [%s]", entry->key,
                     entry->section);
    else
        error_format(error, ERROR_INVALID, "unknown key \"%s\"", entry->key);
    if (nearest)
        return error_hint(error, "Did you mean \"%s\"?", nearest);
    return error_hint(error, "A key is the name of an option, as --help shows it.");
}

/* Whether any command would take the key from a file. Some share a name and differ in this. */
static bool fits_a_file(const char *key)
{
    bool fits = false;
    for (const struct command *const *command = all_commands; *command && !fits; command++) {
        struct option_list list = registry_options(*command, NULL);
        const struct option_def *def = option_list_find(&list, key);
        fits = def && !def->flag_only;
        free(list.items);
    }
    return fits;
}

static bool check_value(const struct option_def *def, const struct ini_entry *entry,
                        walfan_error *error)
{
    if (!entry->value && def->kind == OPTION_FLAG)
        return true;
    /* A template that left "name =" blank must not lead to the default stream. */
    if (!entry->value || (!*entry->value && !entry->double_quoted)) {
        error_set(error, ERROR_INVALID, "a value is missing");
        return error_hint(error,
                          "Remove the line for the default, or write \"\" for an empty text.");
    }
    if (!utf8_valid(entry->value, strlen(entry->value))) {
        error_set(error, ERROR_INVALID, "the value is not valid UTF-8");
        return error_hint(error, "Save the file as UTF-8.");
    }
    /* "Orders" is table Orders if the quotes are SQL's, and table orders if they are the file's. */
    bool is_list = def->value && strcmp(def->value, "LIST") == 0;
    if (is_list && entry->double_quoted && strpbrk(entry->value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
        error_set(error, ERROR_INVALID, "the quotes in \"%s\" are ambiguous", entry->value);
        return error_hint(error, "Write '\"%s\"' for a name with capitals, or drop the quotes.",
                          entry->value);
    }
    return true;
}

static bool take_entry(void *context, const struct ini_entry *entry, walfan_error *error)
{
    struct reader *reader = context;
    if (!entry->key)
        return open_section(reader, entry->section, error);
    const char *key = entry->key;
    if (starts_with(key, "walfan-")) /* spelled as its variable */
        key += strlen("walfan-");
    if (!option_list_find(&reader->allowed, key))
        return refuse_key(reader, entry, error);
    if (strcmp(key, "config") == 0 || !fits_a_file(key))
        return error_set(error, ERROR_INVALID, "\"%s\" cannot be set in a file", key);

    const struct option_def *def = option_list_find(&reader->invocation->taken, key);
    if (!def || def->flag_only || reader->origin == ORIGIN_DEFAULT)
        return true;
    return (check_value(def, entry, error) &&
            options_set(reader->invocation->options, key, entry->value ? entry->value : "true",
                        reader->origin, error)) ||
           error_wrap(error, "%s", key);
}

static bool read_file(const char *path, struct buf *contents, walfan_error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return error_errno(error, "cannot open it");
    contents->size = fread(buf_reserve(contents, LARGEST_FILE_BYTES), 1, LARGEST_FILE_BYTES, file);
    bool ok = !ferror(file) || error_errno(error, "cannot read it");
    fclose(file);
    return ok && (contents->size < LARGEST_FILE_BYTES ||
                  error_set(error, ERROR_INVALID, "it is larger than 1 MB"));
}

bool config_load(const char *path, const struct invocation *invocation, walfan_error *error)
{
    struct reader reader = {invocation, registry_options(NULL, NULL), ORIGIN_FILE};
    struct buf contents = {0};
    bool ok = read_file(path, &contents, error) &&
              ini_parse(buf_slice(&contents), take_entry, &reader, error);
    buf_free(&contents);
    free(reader.allowed.items);
    if (ok)
        return true;
    error->code = ERROR_INVALID;
    return error_wrap(error, "config file \"%s\"", path);
}
