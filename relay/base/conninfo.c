#include "base/conninfo.h"

#include "base/buf.h"

bool conninfo_has_parts(const char *text)
{
    return starts_with(text, "postgresql://") || starts_with(text, "postgres://") ||
           strchr(text, '=');
}

bool conninfo_resembles_uri(const char *name)
{
    const char *colon = strchr(name, ':');
    return strstr(name, "://") || (colon && strchr(colon, '@'));
}

/*
 * A password spills into the host or the port if it has a bare @ or / in a URI, and into the value
 * before it if that is empty, or if the two are separated as other drivers do it, by ; or , or &.
 */
bool conninfo_holds_stray_text(const char *keyword, const char *value)
{
    if (!value || !*value || strcmp(keyword, "options") == 0)
        return false;
    if (strcasestr(value, "password=") || strcasestr(value, "pwd="))
        return true;
    if (strcmp(keyword, "dbname") == 0)
        return conninfo_resembles_uri(value);
    if (strcmp(keyword, "port") == 0)
        return value[strspn(value, "0123456789, ")] != '\0';
    return strcmp(keyword, "host") == 0 && value[0] != '/' && strchr(value + 1, '@');
}
