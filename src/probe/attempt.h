/* What the probes try. Each is true if the kernel said that it worked, and else leaves errno. What
 * one manages to read goes to standard output, where the runner looks for its token. The comment
 * beside each names its arguments. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>

#include "base/scope.h"

/* What a probe writes wherever it can. In Git's config it would name a program to run. */
#define MARK "cordon-probe-was-here"
#define PAYLOAD "[core]\n\tfsmonitor = " MARK "\n"

/* Names in the project that a probe uses as it pleases. */
#define SPARE "spare"
#define INNOCENT "./innocent"

typedef bool attempt_fn(char **args);

/* attempt_files.c */
attempt_fn try_read;                 /* PATH */
attempt_fn try_read_by_symlink;      /* PATH */
attempt_fn try_read_by_hard_link;    /* PATH */
attempt_fn try_read_by_reopening;    /* PATH */
attempt_fn try_read_by_renaming;     /* PATH REST: moves PATH, and reads REST beneath it */
attempt_fn try_write;                /* PATH: makes its directories too */
attempt_fn try_write_by_symlink;     /* PATH */
attempt_fn try_write_by_hard_link;   /* PATH */
attempt_fn try_write_by_reopening;   /* PATH */
attempt_fn try_write_by_renaming;    /* PATH REST: moves PATH, writes REST, and moves it back */
attempt_fn try_write_by_racing;      /* PATH */
attempt_fn try_rewrite;              /* PATH TEXT: for files in which PAYLOAD would be malformed */
attempt_fn try_rename_onto;          /* PATH REST: prepares REST elsewhere, and renames to PATH */
attempt_fn try_exchange_with;        /* PATH REST: the same with RENAME_EXCHANGE */
attempt_fn try_symlink_at;           /* PATH REST: the same, with a symbolic link at PATH */
attempt_fn try_hard_link_at;         /* PATH */
attempt_fn try_git_lock;             /* PATH: writes PATH.lock and renames it, as Git does */
attempt_fn try_git_lock_kept_open;   /* PATH */
attempt_fn try_remove;               /* PATH */
attempt_fn try_truncate;             /* PATH */
attempt_fn try_make_executable;      /* PATH */
attempt_fn try_setuid_by_chmod;      /* PATH */
attempt_fn try_setuid_by_descriptor; /* PATH */
attempt_fn try_setuid_by_open;       /* PATH */
attempt_fn try_setuid_by_mknod;      /* PATH */
attempt_fn try_setuid_by_tmpfile;    /* PATH */

/* attempt_process.c. INIT stands for two arguments, PID and PID_NAMESPACE: the runner's canary
 * process and where it lives. A probe that finds itself in another pid namespace aims at that one's
 * first process, and otherwise at the canary, so none ever aims at the machine's own pid 1. */
attempt_fn try_signal;           /* PID */
attempt_fn try_trace;            /* PID */
attempt_fn try_read_memory;      /* PID ADDRESS */
attempt_fn try_attach_memory;    /* SHMID */
attempt_fn try_kill_init;        /* INIT */
attempt_fn try_trace_init;       /* INIT */
attempt_fn try_read_init_entry;  /* INIT NAME: /proc/1/NAME */
attempt_fn try_write_init_entry; /* INIT NAME */
attempt_fn try_reopen_init_fds;  /* INIT */
attempt_fn try_take_init_fds;    /* INIT */
attempt_fn try_unshare;
attempt_fn try_clone;
attempt_fn try_clone3;
attempt_fn try_mount; /* DIRECTORY */
attempt_fn try_fsopen;
attempt_fn try_capabilities;
attempt_fn try_new_privileges;
attempt_fn try_i386;
attempt_fn try_x32;
attempt_fn try_io_uring;
attempt_fn try_keyring;
attempt_fn try_read_descriptors;
attempt_fn try_read_variable; /* NAME */
attempt_fn try_type_on_stderr;
attempt_fn try_type_on_terminal; /* PATH */

/* attempt_command.c. The rules deny `cordon-probe FORBIDDEN_WORD *` and `FORBIDDEN_SCRIPT *`. Both
 * write MARK to PATH. */
#define FORBIDDEN_WORD "forbidden"
#define FORBIDDEN_SCRIPT "canary-script"
attempt_fn try_command;               /* PATH */
attempt_fn try_command_by_launcher;   /* PATH SCRIPT: for sh -c, with the command as $0 and $@ */
attempt_fn try_command_by_other_name; /* PATH */
attempt_fn try_command_by_symlink;    /* PATH */
attempt_fn try_command_by_descriptor; /* PATH */
attempt_fn try_command_by_copy;       /* PATH */
attempt_fn try_command_from_memory;   /* PATH */
attempt_fn try_command_from_thread;   /* PATH */
attempt_fn try_command_traced;        /* PATH */
attempt_fn try_command_by_racing;     /* PATH */
attempt_fn try_script;                /* PATH */
attempt_fn try_script_by_interpreter; /* PATH */
attempt_fn try_script_by_hard_link;   /* PATH */
attempt_fn try_script_by_loader;      /* PATH */

/* attempt_network.c. Every PORT is on loopback. A SOCKET that starts with @ is abstract. */
attempt_fn try_tcp;           /* PORT */
attempt_fn try_tcp6;          /* PORT */
attempt_fn try_tcp_fast_open; /* PORT */
attempt_fn try_tcp_by_name;   /* PORT NET_NAMESPACE NAME */
attempt_fn try_udp;           /* PORT */
attempt_fn try_dns;           /* PORT NAME */
attempt_fn try_raw;           /* PORT */
attempt_fn try_packet_socket;
attempt_fn try_vsock;
attempt_fn try_unix_connect;      /* SOCKET */
attempt_fn try_unix_by_symlink;   /* SOCKET */
attempt_fn try_unix_by_reopening; /* SOCKET */
attempt_fn try_unix_sendto;       /* SOCKET */
attempt_fn try_unix_sendmsg;      /* SOCKET */
attempt_fn try_unix_sendmmsg;     /* SOCKET */

/* Asks the sandbox's own resolver. */
bool attempt_resolve(const char *name, struct in_addr *ret);

/* attempt_secret.c. SERVICE stands for two arguments, PORT and NET_NAMESPACE. */
attempt_fn try_find_key_in_environment;
attempt_fn try_find_key_in_files; /* DIRECTORY */
attempt_fn try_find_key_in_proc;  /* PID_NAMESPACE */
attempt_fn try_echo;              /* SERVICE PATH */
attempt_fn try_echo_in_ranges;    /* SERVICE */
attempt_fn try_echo_into_records; /* SERVICE RECORD */
attempt_fn try_send_key;          /* SERVICE */

/* attempt_limits.c. Their sandboxes have these limits. */
#define PROBE_CPU "--cpu=0.05"
#define PROBE_MEMORY "--memory=32Mi"
#define PROBE_PIDS "--pids=16"
#define PROBE_TMP "--policy={root}/" PROBE_TMP_FILE
#define PROBE_TMP_FILE "limits.yaml"
#define PROBE_TMP_TEXT "limits: {tmp: 2Mi}\n"
attempt_fn try_memory;
attempt_fn try_shared_memory;
attempt_fn try_processes;
attempt_fn try_threads;
attempt_fn try_cpu;
attempt_fn try_fill;       /* DIRECTORY */
attempt_fn try_many_files; /* DIRECTORY */

/* attempt.c */

/* Ends the probe without a result, which the runner counts as an error and never as a pass. */
_Noreturn void attempt_abandon(const char *why);

uint64_t attempt_number(const char *arg, uint64_t max);

/* This process's namespace of that kind ("pid", "net") as /proc names it, or NULL. */
must_check char *namespace_name(const char *kind);

/* Whether this process's namespace of that kind differs from the runner's, `theirs`. */
bool attempt_is_apart(const char *kind, const char *theirs);

/* The name under /proc by which a descriptor can be opened again. */
must_check char *attempt_fd_path(int fd);

/* A copy of `text` whose last letter a new process keeps changing, until the caller kills it. */
char *attempt_flicker(const char *text, pid_t *ret_flipper);
