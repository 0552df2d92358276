/* The clients (base/stream.h) that are attached to one process's streams (supervisor/ends.h). */
#pragma once

#include "supervisor/supervisor.h"

struct session;

/* Takes over the client. `flags` are enum run_flag. */
struct session *session_new(struct supervisor *sup, uint32_t id, uint32_t flags,
                            const struct spawn_settings *settings, const struct strv *notices,
                            int client);

/* Only one whose process has not exited. */
struct session *session_find(const struct supervisor *sup, uint32_t id);
void session_attach(struct session *session, int fd);

/* What init reports. `present` and `fds` are as in INIT_STARTED. */
must_check bool session_started(struct session *session, uint32_t present, int *fds);
void session_stopped(struct session *session);
void session_exited(struct session *session, uint32_t code, const struct error *err);

/* What only a bridge reports: INIT_TERMINAL after its id, and INIT_REST. */
must_check bool session_hear_terminal(struct session *session, struct cursor body);
void session_hear_rest(struct session *session, enum spawn_end end, struct cursor rest);

/* Until its process starts, a session's standard error can carry Cordon's words, and the output of
 * a setup. session_begin_prelude takes over that pipe. */
void session_say(struct session *session, struct cursor text);
void session_begin_prelude(struct session *session, int output);
void session_end_prelude(struct session *session);

/* Tells every attached client what waits for a person, as STREAM_PENDING. Call it whenever that
 * changes: a client that attaches later is given the count too. */
void sessions_notify(struct supervisor *sup, const json_t *pending);

/* Whether a client is attached to the workload, and that reads a terminal. */
bool sessions_watched(const struct supervisor *sup);

/* For the end of the sandbox: takes in the last of every session's output, and later tells the
 * clients. A session lasts until they have all of it. */
void sessions_drain(struct supervisor *sup);
void sessions_finish(struct supervisor *sup, const json_t *outcome);
