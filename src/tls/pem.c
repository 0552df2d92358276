#include "tls/pem.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/param.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

enum {
    LINE_BYTES = 48, /* 64 characters */
};

static bool fault(struct pem *pem, const char *at, const char *what)
{
    pem->at = at;
    pem->fault = what;
    return false;
}

static bool is_digit64(char c)
{
    return isalnum((unsigned char)c) || c == '+' || c == '/';
}

/* Gathers the base64 up to the closing marker, and counts its padding. */
static bool read_body(struct pem *pem, struct buf *digits, size_t *padding)
{
    struct cursor *in = &pem->rest;
    while (!cursor_empty(in) && in->data[0] != '-') {
        size_t run = 0;
        while (*padding == 0 && run < in->len && is_digit64(in->data[run]))
            run++;
        if (run == 0 && in->data[0] == '=' && *padding < 2) {
            ++*padding;
            run = 1;
        }
        if (run == 0 && !isspace((unsigned char)in->data[0]))
            return fault(pem, in->data, "this character does not belong in a certificate");
        buf_add(digits, in->data, run);
        (void)!cursor_skip(in, MAX(run, 1));
    }
    if (!cursor_starts_with(*in, END))
        return fault(pem, pem->at, "this certificate has no END CERTIFICATE line");
    return cursor_skip(in, strlen(END));
}

bool pem_next(struct pem *pem, struct buf *der)
{
    struct cursor *in = &pem->rest;
    pem->fault = NULL;
    pem->at = cursor_empty(in) ? NULL : memmem(in->data, in->len, BEGIN, strlen(BEGIN));
    if (!pem->at || !cursor_skip(in, (size_t)(pem->at - in->data) + strlen(BEGIN)))
        return false;

    scoped_buf struct buf digits = { 0 };
    size_t padding = 0;
    if (!read_body(pem, &digits, &padding))
        return false;
    buf_consume(der, der->len);
    uint8_t *room = (uint8_t *)buf_reserve(der, digits.len);
    int len = digits.len > 0 ? EVP_DecodeBlock(room, (uint8_t *)digits.data, (int)digits.len) : 0;
    if (len <= 0)
        return fault(pem, pem->at, "part of this certificate is missing");
    buf_commit(der, digits.len / 4 * 3 - padding);
    return true;
}

void pem_write(struct buf *out, struct cursor der)
{
    buf_add_text(out, BEGIN "\n");
    for (struct cursor line; der.len > 0 && cursor_slice(&der, MIN(der.len, LINE_BYTES), &line);) {
        uint8_t *room = (uint8_t *)buf_reserve(out, LINE_BYTES / 3 * 4 + 1);
        buf_commit(out, (size_t)EVP_EncodeBlock(room, (const uint8_t *)line.data, (int)line.len));
        buf_add_text(out, "\n");
    }
    buf_add_text(out, END "\n");
}
