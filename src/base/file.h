/* Whole-file and whole-tree operations. They fail with errno, as the calls beneath them do, so that
 * the caller can say what the file was for. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/strv.h"

/* Appends everything up to the end of input. EFBIG past `limit` bytes. */
must_check bool file_read_fd(int fd, size_t limit, struct buf *out);

/* The same for a regular file by name. EINVAL for anything else, so that a FIFO cannot stall us. */
must_check bool file_read(int dir, const char *path, size_t limit, struct buf *out);

/* Writes every byte, and waits for a descriptor that is not ready. */
must_check bool file_write_fd(int fd, const void *data, size_t len);

/* Creates or truncates. The last component is not followed. */
must_check bool file_write(int dir, const char *path, mode_t mode, const void *data, size_t len);

/* openat2(2) with RESOLVE_* flags, close-on-exec. */
must_check int file_open_resolved(int dir, const char *path, int flags, uint64_t resolve);

/* mkdir -p */
must_check bool file_make_dirs(const char *path, mode_t mode);

/* ls -A, sorted. A directory that cannot be read has none. */
void file_list_names(const char *path, struct strv *ret);

/* rm -rf, following no link. A path that is absent is removed. */
must_check bool file_remove_tree(const char *path);

/* The first executable `name` in a list of directories such as PATH, or NULL. Relative entries are
 * passed over: they would be in the project, where a workload writes. */
must_check char *file_find_program(const char *name, const char *directories);

/* The path of a program that was installed beside the running one, or NULL. */
must_check char *file_sibling_program(const char *name);
