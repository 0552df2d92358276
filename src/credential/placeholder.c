#include "credential/placeholder.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

enum {
    LONGEST_MARK = 36
};

/* In a form, `.` stands for a random character and `?` for one of a checksum over those. */
struct mark {
    const char *form, *alphabet;
    unsigned radix;
};

#define HEX "0123456789abcdef"

/* The first fits an AWS access key id, the shortest and strictest of the common formats. */
static const struct mark text_mark = { "CORDON.....?????", "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 32 };
static const struct mark hex_mark = { "c04d04........??????????", HEX, 16 };
static const struct mark uuid_mark = { "c04d04..-....-4...-8...-..??????????", HEX, 16 };

/* Only what vendors publish: guessing at a prefix would give away the start of a passphrase. The
 * first that matches is kept. */
static const char *const public_prefixes[] = {
    "sk-ant-api03-", "sk-ant-oat01-", "sk-ant-admin01-",
    "sk-ant-",       "sk-proj-",      "sk-svcacct-",
    "sk-admin-",     "sk-or-v1-",     "sk-",
    "github_pat_",   "ghp_",          "gho_",
    "ghu_",          "ghs_",          "ghr_",
    "glpat-",        "gldt-",         "glrt-",
    "AKIA",          "ASIA",          "AIza",
    "ya29.",         "xoxb-",         "xoxp-",
    "xapp-",         "hf_",           "npm_",
    "pypi-",         "nvapi-",        "gsk_",
    "xai-",          "pplx-",         "sk_live_",
    "sk_test_",      "rk_live_",      "rk_test_",
    "dckr_pat_",     "lin_api_",      "tvly-",
    "r8_",
};

/* {"alg":"RS256","typ":"JWT"} and {"exp":4102444800}: clients read when a token expires. */
static const char jwt_start[] = "eyJhbGciOiJSUzI1NiIsInR5cCI6IkpXVCJ9.eyJleHAiOjQxMDI0NDQ4MDB9.";

bool secret_check(const char *secret, struct error *err)
{
    size_t len = strlen(secret);
    if (len < SECRET_MIN_BYTES || len > SECRET_MAX_BYTES) {
        error_set(err, "secret_invalid", "a secret must be %d to %d bytes long", SECRET_MIN_BYTES,
                  SECRET_MAX_BYTES);
        return fail_hint(err, "Use another key, or pass a value that is no secret with --env.");
    }
    bool printable = secret[0] != ' ' && secret[len - 1] != ' ';
    for (size_t i = 0; i < len; i++)
        printable &= secret[i] >= ' ' && secret[i] <= '~';
    if (!printable) {
        error_set(err, "secret_invalid",
                  "a secret must be one line of printable ASCII, with no space at either end");
        return fail_hint(err, "Check that nothing was copied along with the key.");
    }
    return true;
}

static void fill_at_random(char *out, size_t len, const struct mark *mark)
{
    enum {
        MOST_AT_ONCE = 256
    };
    for (size_t at = 0; at < len; at += MOST_AT_ONCE)
        if (getentropy(out + at, len - at < MOST_AT_ONCE ? len - at : MOST_AT_ONCE) < 0)
            abort();
    for (size_t i = 0; i < len; i++)
        out[i] = mark->alphabet[(uint8_t)out[i] % mark->radix];
}

/* Writes what the form and the checksum (FNV-1a) make of the random characters in `text`. Stored
 * placeholders depend on it. */
static void complete_mark(char *text, const struct mark *mark)
{
    uint64_t sum = 0xcbf29ce484222325;
    for (size_t i = 0; mark->form[i]; i++) {
        if (mark->form[i] == '?')
            text[i] = mark->alphabet[(sum >> 40) % mark->radix];
        else if (mark->form[i] != '.')
            text[i] = mark->form[i];
        sum = (sum ^ (uint8_t)text[i]) * 0x100000001b3;
        sum ^= sum >> 29;
        sum *= 0x100000001b3;
    }
}

static bool starts_with_mark(struct cursor text, const struct mark *mark)
{
    size_t len = strlen(mark->form);
    if (text.len < len || memcmp(text.data, mark->form, strcspn(mark->form, ".")) != 0)
        return false;
    char expected[LONGEST_MARK];
    complete_mark(memcpy(expected, text.data, len), mark);
    return memcmp(expected, text.data, len) == 0;
}

const char *placeholder_find_mark(struct cursor text)
{
    for (size_t i = 0; i + strlen(text_mark.form) <= text.len; i++) {
        struct cursor rest = { text.data + i, text.len - i };
        if (memcmp(rest.data, text_mark.form, 4) == 0 && starts_with_mark(rest, &text_mark))
            return rest.data;
        if (memcmp(rest.data, hex_mark.form, 4) == 0 &&
            (starts_with_mark(rest, &hex_mark) || starts_with_mark(rest, &uuid_mark)))
            return rest.data;
    }
    return NULL;
}

static const char *public_prefix(const char *secret)
{
    for (size_t i = 0; i < ARRAY_LEN(public_prefixes); i++)
        if (text_after(secret, public_prefixes[i]))
            return public_prefixes[i];
    return "";
}

static bool is_jwt(const char *secret)
{
    const char *second = strstr(secret, ".eyJ");
    return text_after(secret, "eyJ") && second && strchr(second + 1, '.');
}

static bool is_uuid(const char *text)
{
    if (strlen(text) != strlen(uuid_mark.form))
        return false;
    for (size_t i = 0; text[i]; i++)
        if (!strchr(uuid_mark.form[i] == '-' ? "-" : HEX, text[i]))
            return false;
    return true;
}

static const struct mark *mark_like(const char *text)
{
    size_t digits = strspn(text, HEX);
    if (!text[digits] && digits >= strlen(hex_mark.form))
        return &hex_mark;
    return is_uuid(text) ? &uuid_mark : &text_mark;
}

char *placeholder_make(const char *secret)
{
    bool jwt = is_jwt(secret);
    const char *prefix = jwt ? jwt_start : public_prefix(secret);
    const struct mark *mark = jwt ? &text_mark : mark_like(secret + strlen(prefix));

    size_t start = strlen(prefix), len = strlen(mark->form);
    if (strlen(secret) > start + len)
        len = strlen(secret) - start;
    if (jwt && len % 4 == 1) /* no base64 has such a length */
        len++;

    char *placeholder = xcalloc(start + len + 1, 1), *rest = stpcpy(placeholder, prefix);
    fill_at_random(rest, len, mark);
    complete_mark(rest, mark);
    return placeholder;
}
