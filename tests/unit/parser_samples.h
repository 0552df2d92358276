/* A parser's unit test links its fuzzer, and puts the same properties to seeded inputs. */
#pragma once

#include "net_samples.h"

#include "base/alloc.h"

#define PICK(list) ((list)[pick(ARRAY_LEN(list))])

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The copy has no byte to spare, so that a sanitizer sees a read past the end. */
static inline void check_properties(struct cursor sample)
{
    scoped_free uint8_t *copy = xcalloc(sample.len ? sample.len : 1, 1);
    LLVMFuzzerTestOneInput(memcpy(copy, sample.data, sample.len), sample.len);
}

/* The sample as it is, cut short, and with a few bytes changed. */
static inline void check_variants(struct buf *sample)
{
    check_properties(buf_bytes(sample));
    check_properties((struct cursor){ sample->data, pick(sample->len) });
    sample->data[pick(sample->len)] = sample->data[pick(sample->len)];
    check_properties(buf_bytes(sample));
    mutate(sample);
    check_properties(buf_bytes(sample));
}

static inline void repeat(struct buf *out, const char *text, size_t times)
{
    while (times-- > 0)
        buf_add_text(out, text);
}

static inline void assert_text(struct cursor actual, const char *expected)
{
    scoped_free char *text = xasprintf("%.*s", (int)actual.len, actual.len ? actual.data : "");
    assert_string_equal(text, expected);
}
