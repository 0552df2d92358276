/* Reading a pipe without taking from it, and writing one so as to learn when it has been read. None
 * of these waits, whatever the pipe's own flags. */
#pragma once

#include <sys/types.h>

#include "base/scope.h"

/* As read(2), but the bytes stay. */
must_check ssize_t pipe_peek(int fd, char *ret, size_t len);
void pipe_discard(int fd, size_t len);

/* Leaves an empty pipe one page, so that it is writable only while it is empty. */
void pipe_narrow(int fd);

size_t pipe_unread(int fd);
bool pipe_has_reader(int fd);
