/* The manual pages, which an installation makes with `cordon __manual DIRECTORY`. */
#pragma once

#define MANUAL_WORD "__manual"

/* Writes cordon.1, and a page for each command. Gives the exit status. */
int manual_write(const char *directory);
