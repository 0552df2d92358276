#include "mcp/tools.h"

static const struct {
    char name[24];
    tool_fn *run;
} tools[] = {
    { "create_sandbox", tool_create_sandbox },
    { "list_sandboxes", tool_list_sandboxes },
    { "run_command", tool_run_command },
    { "read_file", tool_read_file },
    { "write_file", tool_write_file },
    { "copy_to_sandbox", tool_copy_to_sandbox },
    { "copy_from_sandbox", tool_copy_from_sandbox },
    { "stop_sandbox", tool_stop_sandbox },
    { "remove_sandbox", tool_remove_sandbox },
    { "get_policy", tool_get_policy },
    { "get_receipts", tool_get_receipts },
    { "get_refusals", tool_get_refusals },
    { "list_approvals", tool_list_approvals },
    { "get_approval", tool_get_approval },
    { "propose_host", tool_propose_host },
    { "flag_approval", tool_flag_approval },
    { "doctor", tool_doctor },
};

json_t *tools_run(const char *name, const json_t *arguments, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(tools); i++)
        if (strcmp(tools[i].name, name) == 0)
            return tools[i].run(arguments, err);
    error_set(err, "internal", "the tool %s is described, but not written", name);
    return NULL;
}
