/* The logins that sandboxes have made: STATE/logins/AGENT/ACCOUNT. No file in one is opened. */
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/table.h"

static char *logins_path(struct error *err)
{
    scoped(dirs_free) struct dirs dirs = { 0 };
    return dirs_find(&dirs, err) ? path_join(dirs.state, STATE_LOGINS) : NULL;
}

/* When a file with anything in it was last written, or 0. Locks are empty, or directories. */
static time_t last_written(const char *store)
{
    scoped_strv struct strv names = { 0 };
    time_t last = 0;
    file_list_names(store, &names);
    strv_foreach (name, &names) {
        struct stat st;
        scoped_free char *path = path_join(store, name);
        if (lstat(path, &st) == 0 && S_ISREG(st.st_mode) && st.st_size > 0 && st.st_mtime > last)
            last = st.st_mtime;
    }
    return last;
}

static void add_login(json_t *logins, const char *top, const char *agent, const char *account)
{
    scoped_free char *name = path_join(agent, account);
    scoped_free char *store = path_join(top, name);
    time_t written = last_written(store);
    json_array_append_new(logins, json_pack("{s:s, s:s, s:s, s:o}", "name", name, "agent", agent,
                                            "account", account, "written",
                                            written ? json_integer(written * 1000) : json_null()));
}

static void add_written_cell(struct buf *out, const json_t *login)
{
    time_t written = (time_t)(json_get_integer(login, "written") / 1000);
    struct tm parts;
    char when[64] = "not signed in";
    if (written && gmtime_r(&written, &parts))
        strftime(when, sizeof when, "last written %Y-%m-%d %H:%M UTC", &parts);
    buf_add_text(out, when);
}

int command_login_list(const struct args *args)
{
    struct error err;
    scoped_free char *top = logins_path(&err);
    if (!top)
        return report_error(&err, args->json);
    scoped_json json_t *logins = json_array();
    scoped_strv struct strv agents = { 0 };
    file_list_names(top, &agents);
    strv_foreach (agent, &agents) {
        scoped_free char *dir = path_join(top, agent);
        scoped_strv struct strv accounts = { 0 };
        file_list_names(dir, &accounts);
        strv_foreach (account, &accounts)
            if (dirs_login_name_is_valid(agent) && dirs_login_name_is_valid(account))
                add_login(logins, top, agent, account);
    }
    static const struct column columns[] = {
        { .key = "name" },
        { .add = add_written_cell, .fit = FIT_FOLD },
    };
    struct table table = TABLE(columns, "there are no logins; `cordon run --login` makes one");
    table_report(&table, logins, args->json);
    return 0;
}

static bool remove_login(const char *name, struct error *err)
{
    scoped_free char *top = logins_path(err);
    if (!top)
        return false;
    const char *slash = strchrnul(name, '/'), *account = *slash ? slash + 1 : LOGIN_DEFAULT;
    scoped_free char *agent = xstrndup(name, (size_t)(slash - name));
    scoped_free char *store = xasprintf("%s/%s/%s", top, agent, account);
    if (!dirs_login_name_is_valid(agent) || !dirs_login_name_is_valid(account) ||
        access(store, F_OK) < 0) {
        error_set(err, "not_found", "there is no login named '%.200s'", name);
        return fail_hint(err, "`cordon login list` lists them");
    }
    if (file_remove_tree(store))
        return true;
    error_set_errno(err, "state_unusable", "cannot remove %s", store);
    return fail_hint(err, "stop the sandboxes that use it, and try again");
}

int command_login_rm(const struct args *args)
{
    int status = 0;
    strv_foreach (name, &args->operands) {
        struct error err;
        if (!remove_login(name, &err))
            status = report_error(&err, args->json);
    }
    return status;
}
