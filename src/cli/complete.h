/* Completions. The shells' scripts in data/ know no command or option: they ask
 *
 *     cordon __complete WORD... PARTIAL
 *
 * The first line of the answer is `words`, `files` (offer those too), or `command N` (the last N
 * words are another command's). Each further line is a candidate, a tab and a description. */
#pragma once

#define COMPLETE_WORD "__complete"

/* `words` ends with NULL. Gives the exit status. */
int complete_main(char **words);
