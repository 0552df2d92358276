#include "policy/duration.h"

#include <string.h>

#include "policy/amount.h"

static const struct {
    const char *name;
    uint64_t ms;
} units[] = {
    { "d", 86400000 }, { "h", 3600000 }, { "m", 60000 }, { "s", 1000 }, { "ms", 1 },
};

/* Units must shrink from left to right, so the search starts at *next. */
static uint64_t read_unit(const char **text, size_t *next)
{
    size_t len = strcspn(*text, " 0123456789");
    while (*next < ARRAY_LEN(units)) {
        size_t i = (*next)++;
        if (strlen(units[i].name) == len && strncasecmp(*text, units[i].name, len) == 0) {
            *text += len + strspn(*text + len, " ");
            return units[i].ms;
        }
    }
    return 0;
}

bool duration_parse(const char *text, uint64_t *ret_ms)
{
    uint64_t total = 0, amount;
    for (size_t next = 0; *text;) {
        if (!amount_read(&text, &amount))
            return false;
        uint64_t unit = !*text && next == 0 ? 1000 : read_unit(&text, &next);
        if (unit == 0 || amount > DURATION_MAX_MS * 1000 / unit)
            return false;
        total += amount * unit / 1000;
    }
    if (total == 0 || total > DURATION_MAX_MS)
        return false;
    *ret_ms = total;
    return true;
}
