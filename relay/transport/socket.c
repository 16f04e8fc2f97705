#include "transport/socket.h"

#include <nng/supplemental/tls/tls.h>
#include <stdio.h>

#define PEM_MAX_BYTES ((size_t)4 * 1024 * 1024)

static bool read_pem(const char *path, struct buf *pem, walfan_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_errno(error, "cannot read \"%s\"", path);
    pem->size = fread(buf_reserve(pem, PEM_MAX_BYTES), 1, PEM_MAX_BYTES, file);
    bool good = !ferror(file) || error_errno(error, "cannot read \"%s\"", path);
    fclose(file);
    return good;
}

static bool load_certificates(nng_tls_config *tls, const struct endpoint_security *security,
                              walfan_error *error)
{
    struct buf ca = {0};
    struct buf cert = {0};
    struct buf key = {0};
    bool good = read_pem(security->ca_file, &ca, error) &&
                read_pem(security->cert_file, &cert, error) &&
                read_pem(security->key_file, &key, error);
    if (good && nng_tls_config_ca_chain(tls, buf_text(&ca), NULL) != 0)
        good = error_set(error, ERROR_INVALID, "\"%s\" holds no certificate", security->ca_file);
    if (good && nng_tls_config_own_cert(tls, buf_text(&cert), buf_text(&key), NULL) != 0)
        good =
            error_set(error, ERROR_INVALID, "\"%s\" and \"%s\" are not a certificate and its key",
                      security->cert_file, security->key_file);
    if (!good)
        error_hint(error, "--tls-ca, --tls-cert and --tls-key take PEM files, with no passphrase.");
    if (key.size)
        explicit_bzero(key.data, key.size);
    buf_free(&ca);
    buf_free(&cert);
    buf_free(&key);
    return good;
}

nng_tls_config *socket_make_tls(const struct endpoint_security *security, const char *peer_host,
                                walfan_error *error)
{
    nng_tls_config *tls;
    int status = nng_tls_config_alloc(&tls, peer_host ? NNG_TLS_MODE_CLIENT : NNG_TLS_MODE_SERVER);
    if (status != 0) {
        error_set(error, ERROR_FAILED, "this build of NNG has no TLS: %s", nng_strerror(status));
        return NULL;
    }
    status = nng_tls_config_auth_mode(tls, NNG_TLS_AUTH_MODE_REQUIRED);
    if (status == 0 && peer_host)
        status = nng_tls_config_server_name(tls, peer_host);
    if (status != 0)
        error_set(error, ERROR_FAILED, "cannot set up TLS: %s", nng_strerror(status));
    else if (load_certificates(tls, security, error))
        return tls;
    nng_tls_config_free(tls);
    return NULL;
}

static bool listen_failed(const char *url, int status, walfan_error *error)
{
    error_set(error, ERROR_FAILED, "cannot listen on \"%s\": %s", url, nng_strerror(status));
    if (status == NNG_EADDRINUSE)
        return error_hint(error, "Stop the program that uses this address, or choose another with "
                                 "--listen or --publish.");
    return error_hint(error, "Check that the host is this machine, or that the folder exists and "
                             "can be written.");
}

bool socket_listen(nng_socket socket, const char *url, const struct endpoint_security *security,
                   char **bound_url, walfan_error *error)
{
    if (!endpoint_check(url, security, error))
        return false;
    nng_listener listener;
    int status = nng_listener_create(&listener, socket, url);
    if (status == 0 && starts_with(url, "ipc:"))
        status = nng_listener_set_int(listener, NNG_OPT_IPC_PERMISSIONS, 0600);
    if (status == 0 && starts_with(url, "tls+")) {
        nng_tls_config *tls = socket_make_tls(security, NULL, error);
        if (!tls)
            return false;
        status = nng_listener_set_ptr(listener, NNG_OPT_TLS_CONFIG, tls);
        nng_tls_config_free(tls);
    }
    /* Without probes, a host that vanishes would use up a connection for good. */
    if (status == 0 && starts_with(url, "t"))
        status = nng_listener_set_bool(listener, NNG_OPT_TCP_KEEPALIVE, true);
    if (status == 0)
        status = nng_listener_start(listener, 0);
    if (status != 0)
        return listen_failed(url, status, error);

    int port;
    if (nng_listener_get_int(listener, NNG_OPT_TCP_BOUND_PORT, &port) == 0)
        *bound_url = xprintf("%.*s:%d", (int)(strrchr(url, ':') - url), url, port);
    else
        *bound_url = xstrdup(url);
    return true;
}

bool socket_dialer(nng_socket socket, const char *url, const struct endpoint_security *security,
                   nng_dialer *dialer, walfan_error *error)
{
    if (!endpoint_check(url, security, error))
        return false;
    int status = nng_dialer_create(dialer, socket, url);
    if (status == 0 && starts_with(url, "tls+")) {
        nng_url *parts;
        ASSERT(nng_url_parse(&parts, url) == 0);
        nng_tls_config *tls = socket_make_tls(security, parts->u_hostname, error);
        nng_url_free(parts);
        if (!tls)
            return false;
        status = nng_dialer_set_ptr(*dialer, NNG_OPT_TLS_CONFIG, tls);
        nng_tls_config_free(tls);
    }
    return status == 0 ||
           error_set(error, ERROR_INVALID, "cannot dial \"%s\": %s", url, nng_strerror(status));
}

nng_msg *socket_message(const struct slice *pieces, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;
    nng_msg *message;
    ASSERT(nng_msg_alloc(&message, size) == 0);
    uint8_t *at = nng_msg_body(message);
    for (size_t i = 0; i < count; i++)
        if (pieces[i].size)
            at = mempcpy(at, pieces[i].data, pieces[i].size);
    return message;
}
