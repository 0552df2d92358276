#include "cli/agent.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "cli/call.h"
#include "cli/report.h"
#include "compiler/builtin.h"

/* Beside the agents' homes for a project: {"version": 1, "presets": {NAME: whether wanted}} */
#define ANSWERS_FILE ".presets.json"

enum {
    ANSWERS_VERSION = 1,
    MAX_ANSWERS_BYTES = 64 << 10,
    MAX_REPLY = 64,
};

void agent_lend_variables(json_t *request, const json_t *names)
{
    size_t i;
    const json_t *name;
    scoped_json json_t *variables = json_object();
    json_array_foreach (names, i, name) {
        const char *value = getenv(json_string_value(name) ?: "");
        if (value) /* what is not text is no key or URL, and the node says so of U+FFFD */
            json_object_set_new(variables, json_string_value(name),
                                json_string(value) ?: json_string("\xef\xbf\xbd"));
    }
    if (json_object_size(variables) > 0)
        json_object_set(request, "agent_env", variables);
}

static bool may_be_agent(const struct args *args, const struct dirs *dirs)
{
    if (args->agent || args->command.len == 0)
        return args->agent;
    const char *name = path_name(args->command.items[0]);
    scoped_free char *file = xasprintf("%s/agents/%s.yaml", dirs->config, name);
    return builtin_find(builtin_agents, name) || access(file, F_OK) == 0;
}

/* Presets */

/* A file that cannot be read has no answers, so nothing is allowed on its word. */
static json_t *read_answers(const char *file)
{
    scoped_json json_t *stored = json_read_file(file, MAX_ANSWERS_BYTES);
    json_t *answers = json_object_get(stored, "presets");
    return json_get_integer(stored, "version") == ANSWERS_VERSION && json_is_object(answers)
               ? json_incref(answers)
               : json_object();
}

static void write_answers(const char *file, json_t *answers)
{
    scoped_json json_t *stored =
        json_pack("{s:i, s:O}", "version", ANSWERS_VERSION, "presets", answers);
    scoped_free char *dir = path_parent(file);
    scoped_free char *draft = xasprintf("%s.%d", file, getpid());
    if (!file_make_dirs(dir, 0700) || !json_write_file(file, draft, stored)) {
        scoped_free char *line =
            xasprintf("cannot remember the answer in %s: %s", file, strerror(errno));
        report_notice(line);
    }
}

static bool can_ask(const struct args *args)
{
    return !args->json && isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* true, false, or NULL if the input has ended. Reads no further than the line, since the rest is
 * the agent's. */
static json_t *ask(const char *agent, const char *preset)
{
    fprintf(stderr, "cordon: let %s download %s packages in this project (--allow %s)? [y/N] ",
            agent, preset, preset);
    char reply[MAX_REPLY] = "", word[MAX_REPLY] = "", byte = 0;
    for (size_t len = 0; byte != '\n' && byte != '\r';) {
        if (read(STDIN_FILENO, &byte, 1) != 1)
            return NULL;
        if (len + 1 < sizeof reply)
            reply[len++] = byte;
    }
    sscanf(reply, "%63s", word);
    return json_boolean(strcasecmp(word, "y") == 0 || strcasecmp(word, "yes") == 0);
}

static bool is_allowed(const struct args *args, const char *preset)
{
    strv_foreach (given, &args->allow)
        if (strcasecmp(given, preset) == 0)
            return true;
    return false;
}

static void offer_presets(const json_t *plan, const struct args *args, const char *home,
                          const char *file, json_t *answers)
{
    size_t i, before = json_object_size(answers);
    const json_t *item;
    scoped_buf struct buf flags = { 0 };
    json_array_foreach (json_object_get(plan, "presets"), i, item) {
        const char *preset = json_string_value(item);
        if (!preset || json_object_get(answers, preset) || is_allowed(args, preset))
            continue;
        if (can_ask(args))
            json_object_set_new(answers, preset, ask(json_get_string(plan, "name"), preset));
        else
            buf_printf(&flags, " --allow %s", preset);
    }
    if (json_object_size(answers) > before)
        write_answers(file, answers);
    scoped_strv struct strv homes = { 0 };
    dirs_list_homes(home, &homes);
    if (flags.len == 0 || homes.len > 0)
        return;
    scoped_free char *line = xasprintf("to let %s download this project's packages, add%s",
                                       json_get_string(plan, "name"), flags.data);
    report_notice(line);
}

static void allow_accepted(json_t *request, const struct args *args, json_t *answers)
{
    const char *preset;
    const json_t *wanted;
    json_object_foreach (answers, preset, wanted) {
        if (!json_is_true(wanted) || !builtin_find(builtin_presets, preset) ||
            is_allowed(args, preset))
            continue;
        if (!json_object_get(request, "allow"))
            json_object_set_new(request, "allow", json_array());
        json_array_append_new(json_object_get(request, "allow"), json_string(preset));
    }
}

bool agent_prepare(json_t *request, const struct args *args, bool offer, struct error *err)
{
    scoped(dirs_free) struct dirs dirs = { 0 };
    if (!dirs_find(&dirs, err))
        return false;
    if (!may_be_agent(args, &dirs))
        return true;
    scoped_json json_t *plan =
        call_json(&(struct call){ "POST", .path = "/v1/agents/plan", request }, err);
    if (!plan && strcmp(err->code, "not_found") == 0) {
        if (args->agent || args->providers.len > 0 || args->env.len > 0)
            return true; /* as a command was written for that release */
        error_set(err, "node_outdated",
                  "the running node is of an earlier release, without agents");
        return fail_hint(err, "run `cordon node stop`; sandboxes go on running");
    }
    if (!json_get_string(plan, "name") || !json_get_string(plan, "home"))
        return plan != NULL;
    scoped_free char *home = path_join(dirs.state, json_get_string(plan, "home"));
    scoped_free char *file = path_clean(home, "../" ANSWERS_FILE);
    scoped_json json_t *answers = read_answers(file);
    if (offer && json_get_bool(plan, "offer"))
        offer_presets(plan, args, home, file, answers);
    allow_accepted(request, args, answers);
    agent_lend_variables(request, json_object_get(plan, "variables"));
    return true;
}
