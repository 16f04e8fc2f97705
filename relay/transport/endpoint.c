#include "transport/endpoint.h"

#include <arpa/inet.h>
#include <errno.h>
#include <nng/nng.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/utf8.h"

/*
 * The folder depends on the user alone, and not on XDG_RUNTIME_DIR or TMPDIR, so that a service
 * and a login shell meet. Since anyone can create it first, its owner and mode are checked.
 */
char *endpoint_private_path(const char *name, const char *suffix, walfan_error *error)
{
    const char *chosen = getenv("WALFAN_RUNTIME_DIR");
    char *folder = chosen && *chosen ? xstrdup(chosen) : xprintf("/tmp/walfan-%u", geteuid());
    char *path = NULL;
    struct stat status;
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || lstat(folder, &status) != 0)
        error_errno(error, "cannot create folder \"%s\"", folder);
    else if (!S_ISDIR(status.st_mode) ||
             (status.st_uid != geteuid() && !(chosen && geteuid() == 0)))
        error_set(error, ERROR_FAILED, "\"%s\" is not a folder of this user's", folder);
    else if ((status.st_mode & 077) && chmod(folder, 0700) != 0)
        error_errno(error, "cannot make folder \"%s\" private", folder);
    else
        path = xprintf("%s/%s%s", folder, name, suffix);
    if (!path)
        error_hint(error, "Set WALFAN_RUNTIME_DIR to a private folder for walfan's sockets.");
    free(folder);
    return path;
}

static char *private_url(const char *stream, const char *suffix, walfan_error *error)
{
    char *path = endpoint_private_path(stream, suffix, error);
    char *url = path ? xprintf("ipc://%s", path) : NULL;
    free(path);
    return url;
}

char *endpoint_default_listen(const char *stream, walfan_error *error)
{
    return private_url(stream, ".sock", error);
}

char *endpoint_default_publish(const char *stream, walfan_error *error)
{
    return private_url(stream, ".pub", error);
}

bool endpoint_is_loopback(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == 127;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return strcmp(host, "localhost") == 0;
}

bool endpoint_is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= 5 && !text[digits] && strtol(text, NULL, 10) <= UINT16_MAX;
}

static bool malformed(const char *url, walfan_error *error)
{
    /* A database's URL, given by mistake, may hold a password. */
    bool secret = strchr(url, '@') || strchr(url, '=');
    error_set(error, ERROR_INVALID, "invalid URL \"%s\"", secret ? "..." : url);
    return error_hint(error, "Use ipc:///PATH, tcp://HOST:PORT or tls+tcp://HOST:PORT.");
}

static bool check_parts(const nng_url *parts, const struct endpoint_security *security,
                        walfan_error *error)
{
    const char *url = parts->u_rawurl;
    bool tls = strcmp(parts->u_scheme, "tls+tcp") == 0;
    if (strcmp(parts->u_scheme, "ipc") == 0 || strcmp(parts->u_scheme, "inproc") == 0) {
        if (strlen(parts->u_path) < sizeof(((struct sockaddr_un *)NULL)->sun_path))
            return *parts->u_path || malformed(url, error);
        error_set(error, ERROR_INVALID, "the path in \"%s\" is too long for a socket", url);
        return error_hint(error, "Choose one of at most 107 bytes.");
    }
    if ((!tls && strcmp(parts->u_scheme, "tcp") != 0) || !endpoint_is_port(parts->u_port) ||
        parts->u_userinfo || strlen(parts->u_path) > 1)
        return malformed(url, error);
    if (tls && !(security->ca_file && security->cert_file && security->key_file)) {
        error_set(error, ERROR_INVALID, "\"%s\" needs certificates", url);
        return error_hint(error, "Both ends prove who they are: give --tls-ca, --tls-cert and "
                                 "--tls-key.");
    }
    if (!tls && !security->insecure && !endpoint_is_loopback(parts->u_hostname)) {
        error_set(error, ERROR_INVALID, "\"%s\" would carry rows in plain text beyond loopback",
                  url);
        return error_hint(error, "Use tls+tcp:// with --tls-ca, --tls-cert and --tls-key, or pass "
                                 "--insecure on a network that you trust.");
    }
    return true;
}

bool endpoint_check(const char *url, const struct endpoint_security *security, walfan_error *error)
{
    nng_url *parts;
    if (!utf8_valid(url, strlen(url)) || nng_url_parse(&parts, url) != 0)
        return malformed(url, error);
    bool good = check_parts(parts, security, error);
    nng_url_free(parts);
    return good;
}

/* The host is what stands between "://" and the last colon. */
static bool find_host(const char *url, const char **host, const char **end)
{
    const char *mark = strstr(url, "tcp://");
    if (mark != url && mark != url + strlen("tls+"))
        return false;
    *host = mark + strlen("tcp://");
    *end = strrchr(*host, ':');
    return *end != NULL;
}

char *endpoint_resolve(const char *publish_url, const char *relay_url)
{
    static const char *const wildcards[] = {":", "*:", "0.0.0.0:", "[::]:"};
    const char *host;
    const char *port;
    if (!find_host(publish_url, &host, &port))
        return xstrdup(publish_url);
    const char *relay_host;
    const char *relay_port;
    if (!find_host(relay_url, &relay_host, &relay_port)) {
        relay_host = "localhost";
        relay_port = relay_host + strlen(relay_host);
    }
    for (size_t i = 0; i < COUNT_OF(wildcards); i++)
        if (starts_with(host, wildcards[i]))
            return xprintf("%.*s%.*s%s", (int)(host - publish_url), publish_url,
                           (int)(relay_port - relay_host), relay_host, port);
    return xstrdup(publish_url);
}

char *endpoint_publish_beside(const char *listen_url)
{
    const char *host;
    const char *port;
    if (find_host(listen_url, &host, &port))
        return xprintf("%.*s:0", (int)(port - listen_url), listen_url);
    return xprintf("%s.pub", listen_url);
}
