/* cordon provider ... Any word here may be a secret that was typed by mistake, so errors quote
 * next to nothing. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/variables.h"
#include "base/wipe.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/table.h"

#define SOURCES "--from-env VAR, --from-stdin or --from-command CMD"

enum {
    MAX_SUPPLIED = 256 << 10,
};

static json_t *call_provider(const char *method, const char *name, const char *action,
                             const json_t *body, struct error *err)
{
    if (!call_name_is_plain(name)) {
        error_set(err, "name_invalid", "that cannot name a provider");
        error_set_hint(err, "use letters, digits, '-', '_' and '.'");
        return NULL;
    }
    scoped_free char *path = xasprintf("/v1/providers/%s%s", name, action);
    return call_json(&(struct call){ method, .path = path, body, .secret = true }, err);
}

/* Where a secret comes from */

/* In marks that the value does not have, so that no part of it is taken for a comment. */
static void add_assignment(struct buf *text, const char *name, const char *value)
{
    struct cursor bare = cursor_trimmed(cursor_of(value));
    char mark = strchr(value, '\'') ? '"' : '\'';
    buf_printf(text, "%s=%c%.*s%c\n", name, mark, (int)bare.len, bare.data, mark);
}

/* `secrets` is what the node said the type needs. */
static bool from_env(const char *variable, const json_t *secrets, struct buf *text,
                     struct error *err)
{
    const char *value = getenv(variable);
    if (!value) {
        error_set(err, "secret_unavailable", "the variable %s is not set",
                  variable_looks_like_name(variable) ? variable : "that --from-env names");
        return fail_hint(err, "export it first, and give its name without a `$`");
    }
    if (json_array_size(secrets) == 1) {
        buf_add_text(text, value);
        return true;
    }
    size_t i, j;
    const json_t *secret, *name;
    json_array_foreach (secrets, i, secret) {
        json_array_foreach (json_object_get(secret, "variables"), j, name) {
            if ((value = getenv(json_string_value(name) ?: ""))) {
                add_assignment(text, json_string_value(name), value);
                break;
            }
        }
    }
    return true;
}

static bool read_all(int fd, const char *source, struct buf *text, struct error *err)
{
    if (file_read_fd(fd, MAX_SUPPLIED, text))
        return true;
    error_set_errno(err, "secret_unavailable", "cannot read the secret from %s", source);
    return fail_hint(err, "supply the secret alone, in at most %d KiB", MAX_SUPPLIED >> 10);
}

static bool from_terminal(const json_t *secrets, struct buf *text, struct error *err)
{
    size_t i;
    const json_t *secret;
    json_array_foreach (secrets, i, secret) {
        const char *name =
            json_string_value(json_array_get(json_object_get(secret, "variables"), 0));
        scoped_free char *prompt = xasprintf("%s (not shown): ", name);
        char *typed = getpass(prompt);
        if (!typed)
            return fail_errno(err, "secret_unavailable", "cannot read from the terminal");
        if (json_array_size(secrets) > 1)
            add_assignment(text, name, typed);
        else
            buf_add_text(text, typed);
        explicit_bzero(typed, strlen(typed));
    }
    return true;
}

/* It keeps our input and errors, so that a password manager can ask for its own password. */
static bool from_command(const char *command, struct buf *text, struct error *err)
{
    FILE *output = popen(command, "re"); // NOLINT(cert-env33-c): a shell command is what was given
    if (!output)
        return fail_errno(err, "secret_unavailable", "cannot start the command");
    bool whole = read_all(fileno(output), "the command", text, err);
    int status = pclose(output);
    if (!whole || status == 0)
        return whole;
    error_set(err, "secret_unavailable", "the command for the secret ended with status %d",
              WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return fail_hint(err, "run it by itself to see why");
}

static bool add_secret(const struct args *args, const json_t *secrets, json_t *request,
                       struct error *err)
{
    scoped_buf struct buf text = { .secret = true };
    buf_add_text(&text, "");
    bool got = args->from_env         ? from_env(args->from_env, secrets, &text, err)
               : args->from_command   ? from_command(args->from_command, &text, err)
               : isatty(STDIN_FILENO) ? from_terminal(secrets, &text, err)
                                      : read_all(STDIN_FILENO, "standard input", &text, err);
    if (!got)
        return false;
    if (strlen(text.data) == text.len &&
        json_object_set_new(request, "secret", json_string(text.data)) == 0)
        return true;
    error_set(err, "secret_invalid", "the secret is not UTF-8 text");
    return fail_hint(err, "save it as UTF-8, not as UTF-16");
}

/* The commands */

static bool check_usage(const struct args *args, struct error *err)
{
    if (args->operands.len > 1)
        error_set(err, "usage", "there is an argument after the name; a secret is never one");
    else if (!!args->from_env + !!args->from_command + args->from_stdin != 1)
        error_set(err, "usage", "the secret needs exactly one source");
    else
        return true;
    return fail_hint(err, "use " SOURCES);
}

static json_t *add(const struct args *args, struct error *err)
{
    WIPE_JSON_IF(true);
    const char *name = args->operands.items[0];
    scoped_json json_t *request =
        json_pack("{s:s*, s:s*, s:s*, s:o*}", "type", args->type, "url", args->url, "variable",
                  args->as ?: args->from_env, "hosts",
                  args->hosts.len > 0 ? json_from_strv(&args->hosts) : NULL);
    if (!request) {
        error_set(err, "usage", "an option's value is not UTF-8 text");
        return NULL;
    }
    /* Asked first, so that nobody unlocks a vault only to hear of a typing error. */
    scoped_json json_t *needs = call_provider("POST", name, "/check", request, err);
    if (!needs || !add_secret(args, json_object_get(needs, "secrets"), request, err))
        return NULL;
    return call_provider("PUT", name, "", request, err);
}

int command_provider_add(const struct args *args)
{
    struct error err;
    scoped_json json_t *provider = check_usage(args, &err) ? add(args, &err) : NULL;
    if (!provider)
        return report_error(&err, args->json);
    if (args->json) {
        report_json(provider);
        return 0;
    }
    scoped_buf struct buf line = { 0 };
    buf_add_text(&line, json_get_bool(provider, "existed") ? "replaced the secret of " : "added ");
    report_add_value(&line, json_object_get(provider, "name"));
    buf_add_text(&line, json_get_bool(provider, "enabled") ? "" : ", which stays disabled");
    buf_add_text(&line, "; a sandbox gets a placeholder in ");
    report_add_list(&line, json_object_get(provider, "variables"));
    buf_add_text(&line, "\n");
    report_text(buf_view(&line));
    return 0;
}

static int change_each(const char *method, const char *action, const struct args *args)
{
    int status = 0;
    strv_foreach (name, &args->operands) {
        struct error err;
        scoped_json json_t *answer = call_provider(method, name, action, NULL, &err);
        if (!answer)
            status = report_error(&err, args->json);
        else if (args->json)
            report_json(answer);
    }
    return status;
}

int command_provider_enable(const struct args *args)
{
    return change_each("POST", "/enable", args);
}

int command_provider_disable(const struct args *args)
{
    return change_each("POST", "/disable", args);
}

int command_provider_rm(const struct args *args)
{
    return change_each("DELETE", "", args);
}

static void add_enabled_cell(struct buf *out, const json_t *provider)
{
    buf_add_text(out, json_get_bool(provider, "enabled") ? "enabled" : "disabled");
}

static void add_hosts_cell(struct buf *out, const json_t *provider)
{
    const json_t *hosts = json_object_get(provider, "hosts");
    report_add_list(out, hosts);
    buf_add_text(out, json_array_size(hosts) > 0 ? "" : "(the type's)");
}

static void add_variables_cell(struct buf *out, const json_t *provider)
{
    report_add_list(out, json_object_get(provider, "variables"));
}

int command_provider_list(const struct args *args)
{
    static const struct column columns[] = {
        { "NAME", .key = "name" },
        { "TYPE", .key = "type", .spare = 1 },
        { "STATE", add_enabled_cell, .is_state = true },
        { "HOSTS", add_hosts_cell, .fit = FIT_FOLD },
        { "VARIABLES", add_variables_cell, .fit = FIT_FOLD, .spare = 2 },
    };
    struct table table = TABLE(columns, "there are no providers; `cordon provider add` adds one");
    return table_fetch(&table, NULL, "/v1/providers", args->json);
}
