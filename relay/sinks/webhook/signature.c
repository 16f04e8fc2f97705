#include "sinks/webhook/signature.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#define ENCODED_PREFIX "whsec_"
#define LEAST_KEY_BYTES 16
#define ID_BYTES 16

static bool put_decoded(struct buf *out, const char *text)
{
    size_t size = strlen(text);
    size_t unpadded = strcspn(text, "=");
    size_t padding = size - unpadded;
    if (size % 4 || padding > 2 || strspn(text + unpadded, "=") != padding || strchr(text, ' '))
        return false;
    int decoded = EVP_DecodeBlock(buf_reserve(out, size), (const uint8_t *)text, (int)size);
    if (decoded < (int)padding)
        return false;
    out->size += (size_t)decoded - padding;
    return true;
}

bool signature_put_key(struct buf *key, const char *secret, walfan_error *error)
{
    size_t start = key->size;
    bool valid = true;
    if (starts_with(secret, ENCODED_PREFIX))
        valid = put_decoded(key, secret + strlen(ENCODED_PREFIX));
    else
        buf_put_text(key, secret);
    if (valid && key->size - start >= LEAST_KEY_BYTES)
        return true;

    if (valid)
        error_format(error, ERROR_INVALID, "a --secret is shorter than %d bytes", LEAST_KEY_BYTES);
    else
        error_format(error, ERROR_INVALID, "a --secret has no valid base64 after " ENCODED_PREFIX);
    return error_hint(error, "Make one with: echo " ENCODED_PREFIX "$(openssl rand -base64 32)");
}

void signature_put_id(struct buf *out, struct slice body)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    ASSERT(SHA256(body.data, body.size, digest));
    buf_put_text(out, "msg_");
    buf_put_hex(out, digest, ID_BYTES);
}

void signature_put(struct buf *out, struct slice key, const char *id, int64_t timestamp_s,
                   struct slice body)
{
    struct buf message = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];

    buf_printf(&message, "%s.%" PRId64 ".", id, timestamp_s);
    buf_put(&message, body.data, body.size);
    ASSERT(HMAC(EVP_sha256(), key.data, (int)key.size, message.data, message.size, digest, NULL));
    buf_free(&message);

    buf_put_text(out, "v1,");
    out->size +=
        (size_t)EVP_EncodeBlock(buf_reserve(out, 2 * sizeof digest), digest, sizeof digest);
}
