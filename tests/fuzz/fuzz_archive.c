/* Whatever the stream says, nothing appears beside the destination or behind the links in it, and
 * nothing in it is special or set-id. */
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/archive.h"
#include "base/file.h"
#include "base/path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

static void check_modes(char *path)
{
    FTS *walk = fts_open((char *const[]){ path, NULL }, FTS_PHYSICAL, NULL);
    require(walk != NULL);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        require(entry->fts_info != FTS_DEFAULT);
        require(entry->fts_info == FTS_NS ||
                !(entry->fts_statp->st_mode & (S_ISUID | S_ISGID | S_ISVTX)));
    }
    fts_close(walk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char root[] = "/tmp/cordon-fuzz.XXXXXX";
    require(mkdtemp(root) != NULL);
    scoped_free char *inside = path_join(root, "in");
    scoped_fd int dir = open(root, O_PATH | O_CLOEXEC);
    require(mkdirat(dir, "in", 0700) == 0 && mkdirat(dir, "out", 0700) == 0 &&
            file_write(dir, "out/canary", 0600, "safe", 4) &&
            symlinkat("../out", dir, "in/d") == 0 && symlinkat("../out/canary", dir, "in/f") == 0 &&
            linkat(dir, "out/canary", dir, "in/h", 0) == 0);

    struct error err = { 0 };
    scoped_fd int stream = memfd_create("archive", MFD_CLOEXEC);
    require(file_write_fd(stream, data, size) && lseek(stream, 0, SEEK_SET) == 0);
    require(archive_unpack(stream, inside, ".", &err) || err.code[0]);

    check_modes(inside);
    scoped_buf struct buf canary = { 0 };
    require(file_read(dir, "out/canary", 64, &canary) && strcmp(canary.data, "safe") == 0);
    require(file_remove_tree(inside) && unlinkat(dir, "out/canary", 0) == 0);
    require(unlinkat(dir, "out", AT_REMOVEDIR) == 0 && rmdir(root) == 0); /* both are empty */
    return 0;
}
