/* Only what Kubernetes' grammar has is a quantity, and each fits an integer. */
#include <regex.h>

#include "backend/kubernetes/object.h"
#include "base/alloc.h"

#define NUMBER "^[+-]?([0-9]+\\.?[0-9]*|\\.[0-9]+)"
#define SUFFIX "([numkMGTPE]?|[KMGTPE]i|[eE][+-]?[0-9]+)$"

enum {
    MODEST_LEN = 4, /* 999P is below the ceiling */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static regex_t grammar;
    if (!grammar.re_nsub)
        require(regcomp(&grammar, NUMBER SUFFIX, REG_EXTENDED) == 0);
    scoped_free char *text = xstrndup((const char *)data, size);
    scoped_json json_t *quantity = json_string_nocheck(text);
    double amount = object_quantity(quantity);
    bool is_valid = regexec(&grammar, text, 0, NULL, 0) == 0;
    require(amount < 0x1p62 && (is_valid || amount < 0));
    require(amount >= 0 || !is_valid || strlen(text) > MODEST_LEN || strpbrk(text, "-eE"));
    return 0;
}
