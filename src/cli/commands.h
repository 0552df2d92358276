/* The commands. Each reports its own errors and gives the exit status. */
#pragma once

#include "cli/args.h"

/* run.c */
int command_run(const struct args *args);
int command_exec(const struct args *args);
int command_attach(const struct args *args);
int command_start(const struct args *args);

/* control.c */
int command_wait(const struct args *args);
int command_stop(const struct args *args);
int command_rm(const struct args *args);

/* ps.c */
int command_ps(const struct args *args);

/* inspect.c */
int command_inspect(const struct args *args);

/* receipts_show.c */
int command_receipts(const struct args *args);

/* init.c */
int command_init(const struct args *args);

/* console.c */
int command_console(const struct args *args);

/* complete.c */
int command_completion(const struct args *args);

/* logs.c */
int command_logs(const struct args *args);
int command_audit(const struct args *args);

/* copy.c */
int command_cp(const struct args *args);

/* review.c */
int command_diff(const struct args *args);
int command_apply(const struct args *args);

/* setup.c */
int command_setup_reset(const struct args *args);

/* policy.c */
int command_policy_check(const struct args *args);
int command_policy_compile(const struct args *args);
int command_policy_schema(const struct args *args);
int command_policy_show(const struct args *args);

/* explain.c */
int command_policy_explain(const struct args *args);

/* provider.c */
int command_provider_add(const struct args *args);
int command_provider_list(const struct args *args);
int command_provider_enable(const struct args *args);
int command_provider_disable(const struct args *args);
int command_provider_rm(const struct args *args);

/* home.c */
int command_home_list(const struct args *args);
int command_home_rm(const struct args *args);

/* login.c */
int command_login_list(const struct args *args);
int command_login_rm(const struct args *args);

/* driver.c */
int command_driver_list(const struct args *args);
int command_driver_admit(const struct args *args);

/* doctor.c */
int command_doctor(const struct args *args);

/* node.c */
int command_node_start(const struct args *args);
int command_node_stop(const struct args *args);
int command_node_status(const struct args *args);

/* approvals.c */
int command_approvals(const struct args *args);
int command_approve(const struct args *args);
int command_reject(const struct args *args);
int command_flag(const struct args *args);
int command_escalate(const struct args *args);

/* token.c */
int command_token_create(const struct args *args);
int command_token_list(const struct args *args);
int command_token_rm(const struct args *args);

/* revise.c */
int command_policy_set(const struct args *args);
int command_allow(const struct args *args);
int command_hold(const struct args *args);
int command_release(const struct args *args);

/* authoring.c */
int command_policy_trust(const struct args *args);
int command_policy_learn(const struct args *args);

/* mcp/server.c */
int command_mcp(const struct args *args);

/* identity.c */
int command_identity_issue(const struct args *args);
int command_identity_bundle(const struct args *args);
