/* Runs a fuzzer over saved inputs, so that any compiler keeps its findings as regression tests. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"

enum {
    MAX_INPUT_BYTES = 16 << 20,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool replay(const char *path)
{
    scoped_buf struct buf input = { 0 };
    if (!file_read(AT_FDCWD, path, MAX_INPUT_BYTES, &input)) {
        perror(path);
        return false;
    }
    /* A buffer has room to spare, which would hide a read past the end from ASan. */
    scoped_free uint8_t *exact = xcalloc(input.len ?: 1, 1);
    memcpy(exact, input.data ?: "", input.len);
    fprintf(stderr, "%s\n", path);
    LLVMFuzzerTestOneInput(exact, input.len);
    return true;
}

int main(int argc, char **argv)
{
    scoped(globfree) glob_t inputs = { 0 };
    if (argc != 2 || chdir(argv[1]) < 0 || glob("*", 0, NULL, &inputs) != 0) {
        fprintf(stderr, "usage: %s DIRECTORY, which holds at least one input\n", argv[0]);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < inputs.gl_pathc; i++)
        if (!replay(inputs.gl_pathv[i]))
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
