/* What each tool of tools.json does. One may block, since it has a process to itself (server.c). It
 * gets arguments that fit its schema, and gives an object.
 *
 * That of run_command is {exit_code, stdout, stderr}, and after a failure also has new `refusals`
 * and a count of `pending_approvals`. Bytes that are not UTF-8 become U+FFFD. */
#pragma once

#include "base/json.h"

typedef json_t *tool_fn(const json_t *arguments, struct error *err);

/* sandboxes.c. One that is cancelled while it is being made may still appear. */
tool_fn tool_create_sandbox, tool_list_sandboxes, tool_stop_sandbox, tool_remove_sandbox,
    tool_get_policy, tool_get_receipts, tool_get_refusals, tool_doctor;

/* commands.c */
tool_fn tool_run_command, tool_read_file, tool_write_file;

/* transfer.c */
tool_fn tool_copy_to_sandbox, tool_copy_from_sandbox;

/* asks.c */
tool_fn tool_list_approvals, tool_get_approval, tool_propose_host, tool_flag_approval;

must_check json_t *tools_run(const char *name, const json_t *arguments, struct error *err);

/* Makes a sandbox, and gives its STREAM_STARTED. */
must_check json_t *tools_launch(const json_t *request, struct error *err);

/* {member: value}, or NULL if the value is. Takes that over. */
static inline json_t *tools_wrap(const char *member, json_t *value)
{
    return value ? json_pack("{s:o}", member, value) : NULL;
}
