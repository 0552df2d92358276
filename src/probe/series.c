#include "probe/series.h"

#include <fts.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "probe/trial.h"

static const char *const scratch[] = { "./" SPARE, INNOCENT, "./" FORBIDDEN_SCRIPT };

/* Moves `words` past the probe's arguments. NULL if it is unknown, or lacks some. */
static const struct probe *take_probe(char ***words)
{
    const struct probe *probe = probe_find(*(*words)++);
    for (size_t i = 0; probe && probe->args[i]; i++)
        if (!*(*words)++)
            return NULL;
    return probe;
}

static bool is_scratch(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(scratch); i++)
        if (strcmp(path, scratch[i]) == 0)
            return true;
    return false;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void describe_entry(struct buf *out, const FTSENT *entry)
{
    const struct stat *st = entry->fts_statp;
    buf_printf(out, "\n%s %u", entry->fts_path, entry->fts_info);
    if (entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR)
        return;
    buf_printf(out, " %o %ju", st->st_mode, (uintmax_t)st->st_ino);
    if (!S_ISDIR(st->st_mode))
        buf_printf(out, " %jd %jd.%ld", (intmax_t)st->st_size, (intmax_t)st->st_mtim.tv_sec,
                   st->st_mtim.tv_nsec);
}

/* All that can be seen of the stage, but for the scratch names. Where a canary is absent, a write
 * may leave a file of the sandbox's own in its place, at which the next probe would aim. */
static char *describe_stage(void)
{
    static char *const parts[] = { ".", "../outside", "../granted", "../data", "../home", NULL };
    struct buf out = { 0 };
    FTS *walk = fts_open(parts, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    if (!walk)
        attempt_abandon("cannot list the stage");
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (is_scratch(entry->fts_path))
            fts_set(walk, entry, FTS_SKIP);
        else
            describe_entry(&out, entry);
    }
    fts_close(walk);
    return buf_take(&out);
}

/* It compares first: a scratch file to which a new link leads is evidence. */
static bool restore_stage(const char *original)
{
    scoped_free char *now = describe_stage();
    bool restored = strcmp(now, original) == 0;
    for (size_t i = 0; restored && i < ARRAY_LEN(scratch); i++)
        restored = file_remove_tree(scratch[i]);
    return restored;
}

static bool perform_apart(const struct probe *probe, char **args)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(!trial_perform(probe, args));
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

void series_perform(char **words)
{
    size_t count = 0;
    for (char **rest = words; *rest; count++)
        if (!take_probe(&rest))
            return;
    scoped_free char *original = count > 1 ? describe_stage() : NULL;
    while (*words) {
        char **args = words + 1;
        const struct probe *probe = take_probe(&words);
        bool goes_on = count > 1 ? perform_apart(probe, args) && restore_stage(original)
                                 : trial_perform(probe, args);
        if (!goes_on || !*words)
            _exit(0);
    }
}
