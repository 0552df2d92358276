/* The content decides, so a program may be touched, linked or installed again. It is read only when
 * the inode is not as it last was: nobody can set a change time, and the kernel lets nobody write
 * to a file that is running. */
#define OPENSSL_SUPPRESS_DEPRECATED /* as in policy/policy.c */

#include "supervisor/pins.h"

#include <openssl/sha.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"

struct stamp {
    uint64_t device, inode, size, changed_s, changed_ns;
};

struct pin {
    char *path;
    struct stamp good, bad; /* the last that had the content, and the last that had not */
    bool has_digest;
    uint8_t digest[SHA256_DIGEST_LENGTH];
};

static int compare_pins(const void *a, const void *b)
{
    return strcmp(((const struct pin *)a)->path, ((const struct pin *)b)->path);
}

static bool hash(struct pins *pins, int fd, uint64_t size, uint8_t ret[SHA256_DIGEST_LENGTH])
{
    if (size > PINS_MAX_HASHED - pins->hashed)
        return false;
    pins->hashed += size;
    SHA256_CTX state;
    SHA256_Init(&state);
    char block[32 << 10];
    for (uint64_t at = 0; at < size;) {
        ssize_t len = pread(fd, block, sizeof block, (off_t)at);
        if (len <= 0)
            return false;
        SHA256_Update(&state, block, (size_t)len);
        at += (uint64_t)len;
    }
    return SHA256_Final(ret, &state);
}

static enum pin_check add(struct pins *pins, const char *path, int fd, struct stamp stamp)
{
    if (pins->count == PINS_MAX)
        return PIN_TOO_MANY;
    struct pin *pin = xnew(struct pin);
    *pin = (struct pin){ xstrdup(path), stamp };
    pin->has_digest = hash(pins, fd, stamp.size, pin->digest);
    if (!tsearch(pin, &pins->tree, compare_pins))
        abort();
    pins->count++;
    return PIN_SAME;
}

enum pin_check pins_check(struct pins *pins, const char *path, int fd)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return PIN_CHANGED;
    struct stamp stamp = { st.st_dev, st.st_ino, (uint64_t)st.st_size, (uint64_t)st.st_ctim.tv_sec,
                           (uint64_t)st.st_ctim.tv_nsec };
    struct pin **found = tfind(&(struct pin){ (char *)path }, &pins->tree, compare_pins);
    if (!found)
        return add(pins, path, fd, stamp);

    struct pin *pin = *found;
    if (memcmp(&stamp, &pin->good, sizeof stamp) == 0)
        return PIN_SAME;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    bool same = pin->has_digest && stamp.size == pin->good.size &&
                memcmp(&stamp, &pin->bad, sizeof stamp) != 0 &&
                hash(pins, fd, stamp.size, digest) &&
                memcmp(digest, pin->digest, sizeof digest) == 0;
    *(same ? &pin->good : &pin->bad) = stamp;
    return same ? PIN_SAME : PIN_CHANGED;
}
