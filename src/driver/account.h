#pragma once

/* What the workload's account is called, unless the policy picks one. */
const char *account_name(void);
