#pragma once

#include "node/box.h"

/* A SUPERVISOR_APPROVAL frame. False if it made no sense. */
bool approvals_hear(struct box *box, struct frame *frame);

/* The box is about to be freed. */
void approvals_forget(struct box *box);
