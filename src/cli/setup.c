#include "base/alloc.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"

int command_setup_reset(const struct args *args)
{
    struct error err;
    const char *name = args->operands.len > 0 ? args->operands.items[0] : NULL;
    scoped_free char *workdir = getcwd(NULL, 0);
    scoped_json json_t *request = json_pack("{s:o}", "workdir", json_from_bytes(workdir ?: ""));
    scoped_json json_t *answer = call_json(
        &(struct call){ "POST", name, name ? "/setup/reset" : "/v1/setup/reset", request }, &err);
    if (!answer)
        return report_error(&err, args->json);
    scoped_free char *tree = json_to_bytes(json_object_get(answer, "directory"));
    scoped_free char *line = xasprintf("setup will run again in %s", tree ?: "");
    if (args->json)
        report_json(answer);
    else
        report_notice(tree ? line : "no setup has run there");
    return 0;
}
