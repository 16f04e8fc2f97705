/* Options and set-up that several commands share. */
#ifndef CLI_COMMON_H
#define CLI_COMMON_H

#include "base/options.h"
#include "client/walfan.h"
#include "source/pg.h"
#include "transport/endpoint.h"

extern const struct option_def database_options[]; /* --dsn, --state-dsn */
extern const struct option_def security_options[]; /* --tls-ca, --tls-cert, --tls-key, --insecure */
extern const struct option_def connection_options[]; /* --relay, --connect-timeout */
extern const struct option_def lock_options[];       /* --lock-timeout */
extern const struct option_def json_options[];       /* --json */
extern const struct option_def admin_options[];      /* --admin-key-file */
/* --tables, --skip-origins, --order, --key-columns, --max-lag, --from, --snapshot */
extern const struct option_def definition_options[];
/* --subscription, --until, --lease, --batch-size */
extern const struct option_def member_options[];

struct pg_source common_source(const struct options *options);
struct endpoint_security common_security(const struct options *options);

/*
 * For a command that takes --relay or --dsn: which of them the user meant. A flag wins over a
 * variable and that over the file, and on a tie it is the relay. Two flags are an error.
 */
bool common_uses_dsn(const struct options *options, bool *uses_dsn, walfan_error *error);

/* Writes to stdout, and frees the buffer. */
bool common_print(struct buf *out, walfan_error *error);
/* Fails if anything that was written to stdout could not be. */
bool common_flush(walfan_error *error);

/* Appends a word for a command that the user can paste, in quotes if it needs them. */
void common_put_shell_word(struct buf *out, const char *word);

/* libwalfan's options, from whichever of the tables above the command takes. */
walfan_options *common_client_options(const struct options *options, walfan_error *error);
/* Just those that find the relay and get in. */
walfan_options *common_connection_options(const struct options *options, walfan_error *error);

/*
 * Calls stop in a signal handler on SIGINT or SIGTERM, in place of any earlier stop; NULL
 * restores the default. A second signal ends the process at once.
 */
void common_on_stop(void (*stop)(void *context), void *context);

/* Whether such a signal has come. */
bool common_stopping(void);
/* Fails if one came to a command with --until: to a script, exit 0 says that all is there. */
bool common_check_until(const struct options *options, walfan_error *error);
/* For a command that only polls common_stopping. */
void common_catch_stop(void);
/* Sleeps, and returns false as soon as such a signal has come. */
bool common_pause(uint64_t ms);

#endif
