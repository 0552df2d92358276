/* A supervisor may open no Unix socket, or it could reach the node's. So the node connects to OPA's
 * for it, and to the one that node.yaml names alone. */
#pragma once

#include "node/box.h"

/* Answers a SUPERVISOR_OPA, and is true. */
bool opa_connect(struct box *box);
