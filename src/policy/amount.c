#include "policy/amount.h"

#include <string.h>

#define MAX_WHOLE UINT64_C(99999999999)

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool amount_read(const char **text, uint64_t *ret)
{
    const char *at = *text;
    uint64_t amount = 0;
    for (; is_digit(*at) && amount <= MAX_WHOLE; at++)
        amount = amount * 10 + (uint64_t)(*at - '0');
    if (at == *text)
        return false;
    bool fraction = at[0] == '.' && is_digit(at[1]);
    at += fraction;
    for (int i = 0; i < 3; i++)
        amount = amount * 10 + (fraction && is_digit(*at) ? (uint64_t)(*at++ - '0') : 0);
    *text = at + strspn(at, " ");
    *ret = amount;
    return true;
}

uint64_t amount_of_bytes(const char *text)
{
    static const char *const units[] = { "", "Ki", "Mi", "Gi" };
    size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits + strspn(text + digits, " ");
    uint64_t number = strtoull(text, NULL, 10);
    for (size_t i = 0; digits > 0 && i < ARRAY_LEN(units); i++) {
        size_t len = strlen(units[i]);
        if (strncasecmp(unit, units[i], len) == 0 && (!unit[len] || !strcasecmp(unit + len, "B")))
            return number <= UINT64_MAX >> 10 * i ? number << 10 * i : 0;
    }
    return 0;
}
