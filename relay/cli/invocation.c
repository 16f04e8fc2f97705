#include "cli/invocation.h"

#include <ctype.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/logger.h"
#include "cli/config.h"

#define VARIABLE_PREFIX "WALFAN_"

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] != '\0';
}

static bool is_long_option(const char *word)
{
    return strncmp(word, "--", 2) == 0;
}

static bool has_word(char *const *words, const char *one, const char *other)
{
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcmp(*words, one) == 0 || strcmp(*words, other) == 0)
            return true;
    return false;
}

/*
 * The first word other than `skip` that is neither an option nor an option's value. It is sought
 * before we know just which options apply, so `command` stands for all that might.
 */
static char *const *first_argument(char *const *words, char *const *skip,
                                   const struct command *command)
{
    struct option_list possible = registry_options(command, NULL);
    for (; *words && (words == skip || is_option(*words)); words++) {
        const struct option_def *def =
            is_long_option(*words) ? option_list_find(&possible, *words + 2) : NULL;
        if (def && def->kind != OPTION_FLAG && words[1])
            words++;
    }
    free(possible.items);
    return words;
}

static bool refuse_option(const struct invocation *invocation, const char *word,
                          walfan_error *error)
{
    char *typed = xstrndup(word, strcspn(word, "="));
    const char *nearest = option_list_nearest(&invocation->taken, typed + strspn(typed, "-"));
    error_format(error, ERROR_INVALID, "unknown option \"%s\"", registry_quotable(typed));
    free(typed);
    if (nearest)
        return error_hint(error, "Did you mean \"--%s\"?", nearest);
    return error_hint(error, "\"walfan %s --help\" lists the options.", invocation->command->name);
}

/* Leaves *at on the last word that it used. */
static bool take_option(struct invocation *invocation, char *const **at, walfan_error *error)
{
    const char *word = **at;
    if (!is_long_option(word))
        return refuse_option(invocation, word, error);
    const char *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : NULL;
    char *name = xstrndup(word + 2, strcspn(word + 2, "="));
    const struct option_def *def = option_list_find(&invocation->taken, name);
    if (!def && !value && strncmp(name, "no-", 3) == 0) {
        def = option_list_find(&invocation->taken, name + 3);
        def = def && def->kind == OPTION_FLAG ? def : NULL;
        value = "false";
    }
    free(name);
    if (!def)
        return refuse_option(invocation, word, error);

    if (!value && def->kind == OPTION_FLAG)
        value = "true";
    if (!value && (!(*at)[1] || is_long_option((*at)[1]))) {
        error_set(error, ERROR_INVALID, "option \"--%s\" needs a value", def->name);
        return error_hint(error, "Write --%s %s.", def->name, def->value);
    }
    if (!value)
        value = *++*at;
    return options_set(invocation->options, def->name, value, ORIGIN_FLAG, error) ||
           error_wrap(error, "--%s", def->name);
}

static bool take_words(struct invocation *invocation, char *const *words, char *const *skip,
                       walfan_error *error)
{
    bool only_arguments = false;
    for (char *const *at = words; *at; at++) {
        if (at == skip)
            continue;
        if (only_arguments || !is_option(*at))
            options_add_argument(invocation->options, *at);
        else if (strcmp(*at, "--") == 0)
            only_arguments = true;
        else if (!take_option(invocation, &at, error))
            return false;
    }
    return true;
}

static bool check_arguments(const struct invocation *invocation, walfan_error *error)
{
    const struct command *command = invocation->command;
    const char *extra = options_argument(invocation->options, command->most_arguments);
    if (!extra)
        return true;
    error_set(error, ERROR_INVALID, "unexpected argument \"%s\"", registry_quotable(extra));
    return error_hint(error, "Put quotes around a value with spaces. See \"walfan %s --help\".",
                      command->name);
}

static bool take_variables(struct invocation *invocation, walfan_error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < invocation->taken.count; i++) {
        const struct option_def *def = invocation->taken.items[i];
        char *variable = option_variable(def);
        const char *value = def->flag_only ? NULL : getenv(variable);
        if (value && *value)
            ok = options_set(invocation->options, def->name, value, ORIGIN_VARIABLE, error) ||
                 error_wrap(error, "%s", variable);
        free(variable);
    }
    return ok;
}

/* The name becomes part of a slot's, which may have 63 such characters, and of file names. */
static bool check_stream_name(const char *name, walfan_error *error)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (size > 0 && size <= 40 && !name[size])
        return true;
    error_set(error, ERROR_INVALID, "invalid stream name \"%s\"", registry_quotable(name));
    return error_hint(error, "A name has 1 to 40 lower-case letters, digits and underscores.");
}

static bool take_all(struct invocation *invocation, char *const *words, char *const *command_word,
                     walfan_error *error)
{
    const struct command *command = invocation->command;
    const struct command_variant *variant = invocation->variant.name ? &invocation->variant : NULL;
    invocation->taken = registry_options(command, variant);
    struct options *options = invocation->options = options_new(&invocation->taken);
    if (!take_words(invocation, words, command_word, error) || !take_variables(invocation, error))
        return false;
    /* This fails now, so that a mistyped option is named first and not taken for a variant. */
    if (command->variant && !variant &&
        !registry_require_variant(command, options_argument(options, 0), &invocation->variant,
                                  error))
        return false;
    const char *path = options_text(options, "config");
    return check_arguments(invocation, error) && (!path || config_load(path, invocation, error)) &&
           check_stream_name(options_text(options, "name"), error);
}

bool invocation_parse(char *const *words, struct invocation *invocation, walfan_error *error)
{
    *invocation = (struct invocation){
        .wants_help = has_word(words, "--help", "-h"),
        .wants_version = has_word(words, "--version", "-V"),
    };
    if (invocation->wants_version)
        return true;
    char *const *command_word = first_argument(words, NULL, NULL);
    if (!*command_word)
        return true;
    const struct command *command = invocation->command = registry_require(*command_word, error);
    if (!command)
        return false;
    if (command->variant &&
        !registry_require_variant(command, *first_argument(words, command_word, command),
                                  &invocation->variant, error))
        invocation->variant = (struct command_variant){0};
    return invocation->wants_help || take_all(invocation, words, command_word, error);
}

void invocation_free(struct invocation *invocation)
{
    options_free(invocation->options);
    free(invocation->taken.items);
}

/* Not an error, since the variable may be meant for another program or another version. */
void invocation_check_variables(void)
{
    struct option_list known = registry_options(NULL, NULL);
    for (char **entry = environ; *entry; entry++) {
        if (!starts_with(*entry, VARIABLE_PREFIX))
            continue;
        int size = (int)strcspn(*entry, "=");
        char *name = xstrndup(*entry + strlen(VARIABLE_PREFIX), size - strlen(VARIABLE_PREFIX));
        for (char *at = name; *at; at++)
            *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
        const char *nearest = option_list_nearest(&known, name);
        if (nearest && strcmp(nearest, name) != 0) {
            char *meant = option_variable(option_list_find(&known, nearest));
            logger_warning("ignoring %.*s: did you mean %s?", size, *entry, meant);
            free(meant);
        }
        free(name);
    }
    free(known.items);
}
