/* A kubeconfig's `exec`: a program that prints an ExecCredential. */
#pragma once

#include "backend/kubernetes/kubeconfig.h"

/* Replaces the credential of `config`. The program is killed after `patience_ms`. */
must_check bool plugin_run(struct kubeconfig *config, int patience_ms, struct error *err);
