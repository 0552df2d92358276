#include "record/findings.h"

#include <stdarg.h>
#include <stdio.h>

void findings_add(struct findings *findings, const char *code, const char *format, ...)
{
    if (findings->count++ >= MAX_FINDINGS)
        return;
    char message[512];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    json_array_append_new(findings->list,
                          json_pack("{s:s, s:o}", "code", code, "message", json_escaped(message)));
}
