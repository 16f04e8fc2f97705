#include "cli/admin.h"

#include <unistd.h>

#include "base/clock.h"
#include "cli/common.h"
#include "cli/offline.h"
#include "client/options.h"
#include "client/rpc.h"

/* With --dsn, the slot is looked at again this often, in case its relay has just ended. */
#define ATTEMPT_MS 500

bool admin_open(struct admin *admin, const struct options *options, walfan_error *error)
{
    *admin = (struct admin){0};
    if (!common_uses_dsn(options, &admin->uses_dsn, error))
        return false;
    admin->client = common_connection_options(options, error);
    if (!admin->client)
        return false;
    struct pg_source source = common_source(options);
    return !admin->uses_dsn || site_open(&admin->site, &source, error);
}

void admin_close(struct admin *admin)
{
    if (admin->client)
        walfan_options_free(admin->client);
    site_close(&admin->site);
}

/* A local socket of the stored name may be another database's relay, so we name the stream. */
static wire_reply *call_stored_relay(struct admin *admin, wire_request *request,
                                     walfan_error *error)
{
    const struct stream_state *stream = &admin->site.state.stream;
    if (!*stream->relay_url || starts_with(stream->relay_url, "inproc:")) {
        error_format(error, ERROR_UNAVAILABLE, "it has no address");
        return NULL;
    }
    wire_request sent = *request;
    sent.admin_key = stream->admin_key;
    if (!*sent.stream_id)
        sent.stream_id = stream->id;

    walfan_options *client = walfan_options_copy(admin->client);
    client->connect_timeout_ms = ATTEMPT_MS;
    char *url = endpoint_resolve(stream->relay_url, "");
    wire_reply *reply =
        walfan_options_set(client, "relay", url, error) ? rpc_call(client, &sent, error) : NULL;
    request->request_id = sent.request_id;
    free(url);
    walfan_options_free(client);
    return reply;
}

static void explain_unreachable(const struct site *site, walfan_error *error)
{
    error_format_context(error, "server process %d has the slot, but its relay cannot be asked",
                         site->slot.active_pid);
    error_format_hint(error,
                      "Run this on the relay's host, or give --relay. If the relay is stuck, end "
                      "it, or run\nSELECT pg_terminate_backend(%d);",
                      site->slot.active_pid);
}

static wire_reply *status_without_relay(struct admin *admin, walfan_error *error)
{
    admin->offline = true;
    if (admin->site.slot.active_pid) {
        explain_unreachable(&admin->site, error);
        admin->trouble = *error;
    } else if (site_check_continuity(&admin->site, &admin->trouble)) {
        admin->trouble.code = ERROR_NONE;
    }
    return offline_status(&admin->site, error);
}

static wire_reply *call_through_dsn(struct admin *admin, wire_request *request, walfan_error *error)
{
    struct site *site = &admin->site;
    int64_t deadline_ms = options_connect_deadline(admin->client);
    for (;;) {
        if (!site_load_stream(site, error))
            return NULL;
        wire_reply *reply = site->slot.active_pid ? call_stored_relay(admin, request, error) : NULL;
        if (reply)
            return reply;
        if (request->kind_case == REQUEST_KIND(STATUS))
            return status_without_relay(admin, error);
        if (!site->slot.active_pid) {
            reply = offline_call(site, request, error);
            admin->offline = reply != NULL;
            if (reply || error->code != ERROR_FENCED) /* else a relay has just started */
                return reply;
        } else if (!error->retryable) {
            return NULL;
        }
        if (clock_monotonic_ms() >= deadline_ms) {
            explain_unreachable(site, error);
            return NULL;
        }
        usleep(50000);
    }
}

wire_reply *admin_call(struct admin *admin, wire_request *request, walfan_error *error)
{
    admin->offline = false;
    admin->trouble.code = ERROR_NONE;
    if (admin->uses_dsn)
        return call_through_dsn(admin, request, error);
    wire_reply *reply = rpc_call(admin->client, request, error);
    if (!reply && error->retryable)
        error_format_hint(error, "%s%sWhile no relay runs, --dsn works on the database instead.",
                          error->hint, *error->hint ? " " : "");
    return reply;
}

wire_reply *admin_status(struct admin *admin, walfan_error *error)
{
    Walfan__V1__StatusRequest status = WALFAN__V1__STATUS_REQUEST__INIT;
    wire_request request = WALFAN__V1__REQUEST__INIT;
    request.kind_case = REQUEST_KIND(STATUS);
    request.status = &status;
    return admin_call(admin, &request, error);
}
