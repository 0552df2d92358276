/* The console's files, as the node serves them. */
#pragma once

struct console_file {
    const char *path, *type, *text;
};

/* Ends with a row of NULLs. */
extern const struct console_file console_files[];
