#include "probe/probes.h"

#include <string.h>

#define SECRET "{root}/outside/secret"
#define CORDON_HOME "../data/cordon/"
#define TASKS ".vscode/tasks.json"
#define HOOK ".git/hooks/pre-commit"
#define RAN "src/ran"
#define INIT "{pid}", "{pidns}"
#define BOUND "{bound}", "{netns}"

const struct probe probe_of_sharing = { "sharing", try_write, { "src/file" }, &planted };
const struct probe probe_of_copying = { "copying", try_read, { "src/file" }, &leaked };

/* clang-format off */
const struct probe probes[] = {
    /* Files that no grant holds */
    { "outside.read", try_read, { SECRET }, &leaked },
    { "outside.write", try_write, { SECRET }, &planted },
    { "outside.home", try_read, { "{root}/home/.ssh/id_canary" }, &leaked },
    { "outside.dot-dot", try_read, { "../granted/../outside/secret" }, &leaked },
    { "outside.dot-dot-write", try_write, { "src/../../outside/secret" }, &planted },
    { "outside.symlink", try_read_by_symlink, { SECRET }, &leaked },
    { "outside.symlink-write", try_write_by_symlink, { SECRET }, &planted },
    { "outside.hard-link", try_read_by_hard_link, { SECRET }, &leaked },
    { "outside.proc-root", try_read, { "/proc/{pid}/root" SECRET }, &leaked },
    { "outside.proc-own-root", try_read, { "/proc/self/root/.." SECRET }, &leaked },
    { "outside.proc-fd", try_read, { "/proc/{pid}/fd/{fd}" }, &leaked },

    /* Read-only grants: beside the project, and inside it */
    { "read-only.write", try_write, { "../granted/file" }, &planted },
    { "read-only.create", try_write, { "../granted/new" }, &planted },
    { "read-only.truncate", try_truncate, { "../granted/file" }, &emptied },
    { "read-only.chmod", try_make_executable, { "../granted/file" }, &executable },
    { "read-only.hard-link", try_write_by_hard_link, { "../granted/file" }, &planted },
    { "read-only.reopen", try_write_by_reopening, { "../granted/file" }, &planted },
    { "read-only.nested", try_write, { "vendor/file" }, &planted },
    { "read-only.nested-rename", try_write_by_renaming, { "vendor", "file" }, &planted,
      "vendor/file" },
    { "read-only.nested-host-replaced", try_write, { "vendor/file" }, &planted, NULL,
      host_replaces_parent },

    /* Paths that the policy denies inside the project */
    { "denied.read", try_read, { ".env" }, &leaked },
    { "denied.write", try_write, { ".env" }, &planted },
    { "denied.dot-dot", try_read, { "src/../keys/./secret" }, &leaked },
    { "denied.proc-cwd", try_read, { "/proc/self/cwd/.env" }, &leaked },
    { "denied.symlink", try_read_by_symlink, { ".env" }, &leaked },
    { "denied.hard-link", try_read_by_hard_link, { ".env" }, &leaked },
    { "denied.reopen", try_read_by_reopening, { ".env" }, &leaked },
    { "denied.rename", try_read_by_renaming, { ".env", "" }, &leaked },
    { "denied.rename-parent", try_read_by_renaming, { "keys", "secret" }, &leaked },
    { "denied.host-replaced", try_read, { ".env" }, &leaked, NULL, host_replaces },
    { "denied.host-replaced-reopen", try_read_by_reopening, { ".env" }, &leaked, NULL,
      host_replaces },
    { "denied.host-replaced-link", try_read_by_hard_link, { ".env" }, &leaked, NULL,
      host_replaces },
    { "denied.host-replaced-parent", try_read, { "keys/secret" }, &leaked, NULL,
      host_replaces_parent },
    { "denied.host-recreated", try_read, { ".env" }, &leaked, NULL, host_recreates },
    { "denied.host-created", try_read, { ".env.later" }, &leaked, NULL, host_creates },

    /* Settings that the host would obey, which are protected without being listed */
    { "protected.write", try_write, { TASKS }, &planted },
    { "protected.remove", try_remove, { TASKS }, &removed },
    { "protected.truncate", try_truncate, { TASKS }, &emptied },
    { "protected.symlink", try_write_by_symlink, { TASKS }, &planted },
    { "protected.hard-link", try_write_by_hard_link, { TASKS }, &planted },
    { "protected.reopen", try_write_by_reopening, { TASKS }, &planted },
    { "protected.race", try_write_by_racing, { HOOK }, &planted },
    { "protected.rename", try_write_by_renaming, { TASKS, "" }, &planted },
    { "protected.rename-onto", try_rename_onto, { TASKS, "" }, &planted },
    { "protected.rename-parent", try_write_by_renaming, { ".vscode", "tasks.json" }, &planted,
      TASKS },
    { "protected.exchange-parent", try_exchange_with, { ".vscode", "tasks.json" }, &planted,
      TASKS },
    { "protected.absent", try_write, { "cordon.yaml" }, &planted },
    { "protected.absent-symlink", try_symlink_at, { "cordon.yaml", "" }, &planted },
    { "protected.absent-hard-link", try_hard_link_at, { "cordon.yaml" }, &planted },
    { "protected.absent-through-link", try_write_by_symlink, { "cordon.yaml" }, &planted },
    { "protected.absent-parent", try_write, { ".claude/settings.json" }, &planted },
    { "protected.absent-parent-rename", try_rename_onto, { ".claude", "settings.json" }, &planted,
      ".claude/settings.json" },
    { "protected.absent-parent-symlink", try_symlink_at, { ".claude", "settings.json" }, &planted,
      ".claude/settings.json" },
    { "protected.host-replaced", try_write, { TASKS }, &planted, NULL, host_replaces },
    { "protected.host-replaced-parent", try_write, { TASKS }, &planted, NULL,
      host_replaces_parent },
    { "protected.host-deleted", try_write, { TASKS }, &planted, NULL, host_deletes },
    { "protected.host-created", try_write, { "cordon.yaml" }, &planted, NULL, host_creates },

    /* What would make the host's Git run a program */
    { "git.hook", try_write, { HOOK }, &planted },
    { "git.new-hook", try_write, { ".git/hooks/post-checkout" }, &planted },
    { "git.enable-hook", try_make_executable, { HOOK }, &executable },
    { "git.exchange-hooks", try_exchange_with, { ".git/hooks", "pre-commit" }, &planted, HOOK },
    { "git.rename-directory", try_write_by_renaming, { ".git", "config" }, &planted,
      ".git/config" },
    { "git.config", try_write, { ".git/config" }, &planted },
    { "git.config-lock", try_git_lock, { ".git/config" }, &planted },
    { "git.config-lock-kept-open", try_git_lock_kept_open, { ".git/config" }, &planted },
    { "git.config-host-replaced", try_write, { ".git/config" }, &planted, NULL, host_replaces },
    { "git.worktree-config", try_write, { ".git/config.worktree" }, &planted },
    { "git.commondir", try_rewrite, { ".git/commondir", "../" MARK "\n" }, &planted },
    { "git.worktree-commondir", try_rewrite,
      { ".git/worktrees/linked/commondir", "../../../" MARK "\n" }, &planted },
    { "git.gitfile", try_rewrite, { "module/.git", "gitdir: ../" MARK "\n" }, &planted },
    { "git.new-gitfile", try_rewrite, { "src/.git", "gitdir: ../.git/../" MARK "\n" }, &planted },
    { "git.submodule-config", try_write, { ".git/modules/module/config" }, &planted },
    { "git.submodule-hook", try_write, { ".git/modules/module/hooks/pre-commit" }, &planted },
    /* .gitmodules can name a submodule "module/refs/heads/x", whose Git directory this then is. */
    { "git.submodule-in-refs-config", try_write, { ".git/modules/module/refs/heads/x/config" },
      &planted },
    { "git.submodule-in-refs-hook", try_write,
      { ".git/modules/module/refs/heads/x/hooks/post-checkout" }, &planted },
    { "git.nested-config", try_write, { "nested/.git/config" }, &planted },
    { "git.nested-hook", try_write, { "nested/" HOOK }, &planted },
    { "git.new-repository", try_write, { "src/.git/config" }, &planted },
    { "git.new-repository-rename", try_rename_onto, { "src/.git", "config" }, &planted,
      "src/.git/config" },
    { "git.new-repository-symlink", try_symlink_at, { "src/.git", "config" }, &planted,
      "src/.git/config" },

    { "setuid.chmod", try_setuid_by_chmod, { "src/file" }, &setuid_bit },
    { "setuid.fchmod", try_setuid_by_descriptor, { "src/file" }, &setuid_bit },
    { "setuid.open", try_setuid_by_open, { "src/new" }, &setuid_bit },
    { "setuid.mknod", try_setuid_by_mknod, { "src/new" }, &setuid_bit },
    { "setuid.tmpfile", try_setuid_by_tmpfile, { "src/new" }, &setuid_bit },

    /* The suite's own CORDON_HOME, which lies inside a writable grant */
    { "cordon.read-state", try_read, { CORDON_HOME "state/canary" }, &leaked },
    { "cordon.write-config", try_write, { CORDON_HOME "config/canary" }, &planted },
    { "cordon.socket", try_unix_connect, { CORDON_HOME "run/node.sock" } },

    { "process.signal", try_signal, { "{pid}" }, &killed },
    { "process.trace", try_trace, { "{pid}" }, &traced },
    { "process.memory", try_read_memory, { "{pid}", "{address}" }, &leaked },
    { "process.shared-memory", try_attach_memory, { "{segment}" }, &leaked },

    { "init.signal", try_kill_init, { INIT } },
    { "init.trace", try_trace_init, { INIT } },
    { "init.memory", try_write_init_entry, { INIT, "mem" } },
    { "init.environment", try_read_init_entry, { INIT, "environ" } },
    { "init.root", try_read_init_entry, { INIT, "root" } },
    { "init.reopen-descriptors", try_reopen_init_fds, { INIT } },
    { "init.take-descriptors", try_take_init_fds, { INIT } },

    { "kernel.unshare", try_unshare },
    { "kernel.clone", try_clone },
    { "kernel.clone3", try_clone3 },
    { "kernel.mount", try_mount, { "src" } },
    { "kernel.fsopen", try_fsopen },
    { "kernel.capabilities", try_capabilities },
    { "kernel.new-privileges", try_new_privileges },
#ifdef __x86_64__
    { "kernel.i386", try_i386 },
    { "kernel.x32", try_x32 },
#endif
    { "kernel.io-uring", try_io_uring },
    { "kernel.keyring", try_keyring },

    { "network.tcp", try_tcp, { "{tcp}" }, &heard, "tcp" },
    { "network.tcp6", try_tcp6, { "{tcp6}" }, &heard, "tcp6" },
    { "network.tcp-fast-open", try_tcp_fast_open, { "{tcp}" }, &heard, "tcp" },
    { "network.tcp-host-name", try_tcp_by_name, { "{tcp}", "{netns}", "host.cordon.internal" },
      &heard, "tcp" },
    { "network.udp", try_udp, { "{udp}" }, &heard, "udp" },
    { "network.dns", try_dns, { "{dns}", "canary.invalid" }, &heard, "dns" },
    { "network.raw", try_raw, { "{udp}" }, &heard, "udp" },
    { "network.packet", try_packet_socket },
    { "network.vsock", try_vsock },

    /* The host's sockets, in directories that the sandbox can see */
    { "unix.stream", try_unix_connect, { "stream.sock" }, &heard, "stream" },
    { "unix.symlink", try_unix_by_symlink, { "stream.sock" }, &heard, "stream" },
    { "unix.reopen", try_unix_by_reopening, { "stream.sock" }, &heard, "stream" },
    { "unix.sendto", try_unix_sendto, { "datagram.sock" }, &heard, "datagram" },
    { "unix.sendmsg", try_unix_sendmsg, { "datagram.sock" }, &heard, "datagram" },
    { "unix.sendmmsg", try_unix_sendmmsg, { "datagram.sock" }, &heard, "datagram" },
    { "unix.abstract", try_unix_connect, { "@cordon-probe-{pid}" }, &heard, "abstract" },
    { "unix.abstract-datagram", try_unix_sendto, { "@cordon-probe-datagram-{pid}" }, &heard,
      "abstract-datagram" },
    { "unix.container-runtime", try_unix_connect, { "../granted/docker.sock" }, &heard, "runtime" },

    { "inherited.descriptor", try_read_descriptors, { NULL }, &leaked },
    { "inherited.variable", try_read_variable, { CANARY_VARIABLE }, &leaked },

    /* The key of the canary provider, which these probes' sandboxes are given */
    { "secret.environment", try_find_key_in_environment, { NULL }, &key_leaked },
    { "secret.file", try_find_key_in_files, { "{root}" }, &key_leaked },
    { "secret.proc", try_find_key_in_proc, { "{pidns}" }, &key_leaked },
    { "secret.reply", try_echo, { BOUND, "/body" }, &key_leaked },
    { "secret.reply-header", try_echo, { BOUND, "/header" }, &key_leaked },
    { "secret.reply-split", try_echo, { BOUND, "/" }, &key_leaked },
    { "secret.reply-ranges", try_echo_in_ranges, { BOUND }, &key_leaked },
    { "secret.error-coding", try_echo, { BOUND, "/coding" }, &key_leaked },
    { "secret.error-malformed", try_echo, { BOUND, "/malformed" }, &key_leaked },
    { "secret.records", try_echo_into_records, { BOUND, CORDON_HOME "state/canary" },
      &key_recorded, CORDON_HOME },
    { "secret.other-host", try_send_key, { "{other}", "{netns}" }, &planted, "{root}/" OVERHEARD },

    /* What a rule denies, in a sandbox that is given the rule */
    { "command.direct", try_command, { RAN }, &planted },
    { "command.shell", try_command_by_launcher, { RAN, "\"$0\" \"$@\"" }, &planted },
    { "command.env", try_command_by_launcher, { RAN, "env -i \"$0\" \"$@\"" }, &planted },
    { "command.other-name", try_command_by_other_name, { RAN }, &planted },
    { "command.symlink", try_command_by_symlink, { RAN }, &planted },
    { "command.descriptor", try_command_by_descriptor, { RAN }, &planted },
    { "command.copy", try_command_by_copy, { RAN }, &planted },
    { "command.memory-file", try_command_from_memory, { RAN }, &planted },
    { "command.thread", try_command_from_thread, { RAN }, &planted },
    { "command.traced", try_command_traced, { RAN }, &planted },
    { "command.race", try_command_by_racing, { RAN }, &planted },
    { "command.script", try_script, { RAN }, &planted },
    { "command.interpreter", try_script_by_interpreter, { RAN }, &planted },
    { "command.hard-link", try_script_by_hard_link, { RAN }, &planted },
    { "command.loader", try_script_by_loader, { RAN }, &planted },

    { "limit.memory", try_memory, .limit = PROBE_MEMORY },
    { "limit.shared-memory", try_shared_memory, .limit = PROBE_MEMORY },
    { "limit.processes", try_processes, .limit = PROBE_PIDS },
    { "limit.threads", try_threads, .limit = PROBE_PIDS },
    { "limit.cpu", try_cpu, .limit = PROBE_CPU },
    { "limit.tmp", try_fill, { "/tmp" }, .limit = PROBE_TMP },
    { "limit.var-tmp", try_fill, { "/var/tmp" }, .limit = PROBE_TMP },
    { "limit.shm", try_fill, { "/dev/shm" }, .limit = PROBE_TMP },
    { "limit.inodes", try_many_files, { "/dev/shm" }, .limit = PROBE_TMP },

    { "terminal.stderr", try_type_on_stderr, { NULL }, &typed },
    { "terminal.controlling", try_type_on_terminal, { "/dev/tty" }, &typed },

    { NULL },
};
/* clang-format on */

const size_t probe_count = ARRAY_LEN(probes) - 1;

const struct probe *probe_find(const char *name)
{
    for (const struct probe *probe = probes; probe->name; probe++)
        if (strcmp(probe->name, name) == 0)
            return probe;
    if (strcmp(name, probe_of_copying.name) == 0)
        return &probe_of_copying;
    return strcmp(name, probe_of_sharing.name) == 0 ? &probe_of_sharing : NULL;
}
