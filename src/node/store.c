#include "node/store.h"

#include <sqlite3.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/wire.h"

enum {
    CHECKPOINT_PAGES = 1000,
    BUSY_TIMEOUT_MS = 2000,
};

/* Entry N takes the database from format N to N + 1, which PRAGMA user_version records. */
static const char *const migrations[] = {
    "CREATE TABLE sandboxes (seq INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE,"
    "  running INTEGER NOT NULL, record TEXT NOT NULL, recipe TEXT NOT NULL);"
    "CREATE INDEX running ON sandboxes (seq) WHERE running;"
    "CREATE TABLE receipts (seq INTEGER PRIMARY KEY, receipt TEXT NOT NULL);",
    "CREATE TABLE providers (name TEXT PRIMARY KEY, provider TEXT NOT NULL);",
};

enum statement {
    BEGIN = STORE_ALL + 1,
    COMMIT,
    ROLLBACK,
    INSERT,
    UPDATE,
    ADD_RECEIPT,
    DELETE_RECEIPTS,
    DELETE,
    SET_PROVIDER,
    DELETE_PROVIDER,
    STATEMENTS,
};

/* A receipt's number is its sandbox's in the high half and its own in the low, so a launch appends
 * to one page and updates no index. */
#define FIRST_RECEIPT "(SELECT seq << 32 FROM sandboxes WHERE name = ?1)"
#define ITS_RECEIPTS                                                                               \
    " FROM receipts WHERE seq BETWEEN " FIRST_RECEIPT " AND " FIRST_RECEIPT " + 0xffffffff"

static const char *const sql[STATEMENTS] = {
    [STORE_SANDBOX] = "SELECT record FROM sandboxes WHERE name = ?1",
    [STORE_RECIPE] = "SELECT recipe FROM sandboxes WHERE name = ?1",
    [STORE_RECEIPTS] = "SELECT receipt" ITS_RECEIPTS " ORDER BY seq",
    [STORE_RUNNING] = "SELECT record FROM sandboxes WHERE running ORDER BY seq",
    [STORE_ALL] = "SELECT record FROM sandboxes ORDER BY seq",
    [STORE_PROVIDERS] = "SELECT provider FROM providers",
    [BEGIN] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
    [ROLLBACK] = "ROLLBACK",
    [INSERT] =
        "INSERT INTO sandboxes (name, running, record, recipe) VALUES (?1, ?2 = 'running', ?3, ?4)",
    [UPDATE] = "UPDATE sandboxes SET running = (?2 = 'running'), record = ?3 WHERE name = ?1",
    [ADD_RECEIPT] =
        "INSERT INTO receipts VALUES (" FIRST_RECEIPT " + (SELECT count(*)" ITS_RECEIPTS "), ?2)",
    [DELETE_RECEIPTS] = "DELETE" ITS_RECEIPTS,
    [DELETE] = "DELETE FROM sandboxes WHERE name = ?1",
    [SET_PROVIDER] = "REPLACE INTO providers VALUES (?1, ?2)",
    [DELETE_PROVIDER] = "DELETE FROM providers WHERE name = ?1",
};

struct store {
    sqlite3 *db;
    char *path;
    sqlite3_stmt *prepared[STATEMENTS]; /* on first use */
    int log_pages;
};

static bool store_failed(const struct store *store, struct error *err)
{
    int cause = sqlite3_errcode(store->db) & 0xff;
    error_set(err, "store_failed", "%s: %s", store->path, sqlite3_errmsg(store->db));
    return fail_hint(err, cause == SQLITE_CORRUPT || cause == SQLITE_NOTADB
                              ? "restore that file, or move it away to start without the records"
                              : "check that its disk has room and is writable");
}

/* Binds `values`, which end with NULL, and appends the rows to `rows` with commas between. */
static bool run(struct store *store, int which, const char *const *values, struct buf *rows,
                struct error *err)
{
    sqlite3_stmt **statement = &store->prepared[which];
    if (!*statement && sqlite3_prepare_v3(store->db, sql[which], -1, SQLITE_PREPARE_PERSISTENT,
                                          statement, NULL) != SQLITE_OK)
        return store_failed(store, err);
    for (int i = 0; values && values[i]; i++)
        sqlite3_bind_text(*statement, i + 1, values[i], -1, SQLITE_STATIC);
    int status;
    for (bool first = true; (status = sqlite3_step(*statement)) == SQLITE_ROW && rows;
         first = false) {
        buf_add_text(rows, first ? "" : ",");
        buf_add_text(rows, (const char *)sqlite3_column_text(*statement, 0) ?: "null");
    }
    bool done = status == SQLITE_DONE || store_failed(store, err);
    sqlite3_reset(*statement);
    return done;
}

#define VALUES(...) ((const char *const[]){ __VA_ARGS__, NULL })

static bool conclude(struct store *store, bool done, struct error *err)
{
    struct error secondary;
    if (done && run(store, COMMIT, NULL, NULL, err))
        return true;
    run(store, ROLLBACK, NULL, NULL, &secondary);
    return false;
}

static int read_number(void *ret, int columns, char **values, char **names)
{
    *(size_t *)ret = strtoul(values[0], NULL, 10);
    return 0;
}

static bool migrate(struct store *store, struct error *err)
{
    size_t format = 0;
    if (sqlite3_exec(store->db, "PRAGMA user_version", read_number, &format, NULL) != SQLITE_OK)
        return store_failed(store, err);
    if (format > ARRAY_LEN(migrations)) {
        error_set(err, "store_too_new", "%s has format %zu, and this Cordon knows up to %zu",
                  store->path, format, ARRAY_LEN(migrations));
        return fail_hint(err, "use the newer Cordon that wrote it");
    }
    for (; format < ARRAY_LEN(migrations); format++) {
        scoped_free char *script =
            xasprintf("BEGIN IMMEDIATE; %s PRAGMA user_version = %zu; COMMIT", migrations[format],
                      format + 1);
        if (sqlite3_exec(store->db, script, NULL, NULL, NULL) != SQLITE_OK)
            return store_failed(store, err);
    }
    return true;
}

/* Taking this hook also takes checkpoints out of the commit that happens to cross the line. */
static int note_log_size(void *store, sqlite3 *db, const char *name, int pages)
{
    ((struct store *)store)->log_pages = pages;
    return SQLITE_OK;
}

struct store *store_open(const char *state_dir, struct error *err)
{
    struct store *store = xnew(struct store);
    store->path = path_join(state_dir, "cordon.db");
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    bool opened =
        sqlite3_open_v2(store->path, &store->db, flags, NULL) == SQLITE_OK &&
        sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS) == SQLITE_OK &&
        sqlite3_exec(
            store->db,
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON",
            NULL, NULL, NULL) == SQLITE_OK;
    if (opened ? migrate(store, err) : store_failed(store, err)) {
        sqlite3_wal_hook(store->db, note_log_size, store);
        return store;
    }
    store_close(store);
    return NULL;
}

void store_close(struct store *store)
{
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(store->prepared[i]);
    sqlite3_close(store->db);
    free(store->path);
    free(store);
}

void store_tidy(struct store *store)
{
    if (store->log_pages >= CHECKPOINT_PAGES &&
        sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_RESTART, NULL, NULL) ==
            SQLITE_OK)
        store->log_pages = 0;
}

static char *dump(const json_t *value)
{
    struct buf text = { 0 };
    if (value)
        json_write(&text, value);
    return text.data;
}

bool store_save(struct store *store, const json_t *sandbox, const json_t *recipe,
                const json_t *receipt, struct error *err)
{
    const char *name = json_get_string(sandbox, "name"), *state = json_get_string(sandbox, "state");
    scoped_free char *sandbox_text = dump(sandbox);
    scoped_free char *recipe_text = dump(recipe);
    scoped_free char *receipt_text = dump(receipt);
    bool done = run(store, BEGIN, NULL, NULL, err) &&
                run(store, recipe ? INSERT : UPDATE, VALUES(name, state, sandbox_text, recipe_text),
                    NULL, err) &&
                run(store, ADD_RECEIPT, VALUES(name, receipt_text), NULL, err);
    return conclude(store, done, err);
}

bool store_remove(struct store *store, const char *name, struct error *err)
{
    bool done = run(store, BEGIN, NULL, NULL, err) &&
                run(store, DELETE_RECEIPTS, VALUES(name), NULL, err) &&
                run(store, DELETE, VALUES(name), NULL, err);
    return conclude(store, done, err);
}

bool store_set_provider(struct store *store, const char *name, const json_t *provider,
                        struct error *err)
{
    scoped_buf struct buf text = { .secret = true };
    if (provider)
        json_write(&text, provider);
    return run(store, provider ? SET_PROVIDER : DELETE_PROVIDER, VALUES(name, text.data), NULL,
               err);
}

/* secure_delete has zeroed the old content in the newest copy of each page. The older copies are
 * in the database, which a checkpoint overwrites, and in the log, which this kind also empties. */
bool store_purge(struct store *store, struct error *err)
{
    if (sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
        SQLITE_OK) {
        store->log_pages = 0;
        return true;
    }
    error_set(err, "store_failed", "the change is made, but %s may still hold an old secret: %s",
              store->path, sqlite3_errmsg(store->db));
    return fail_hint(err, "close any program that has it open, and run `cordon node stop`");
}

json_t *store_find(struct store *store, enum store_query query, const char *key, struct error *err)
{
    scoped_buf struct buf text = { .secret = query == STORE_PROVIDERS };
    buf_add_text(&text, "[");
    if (!run(store, (int)query, VALUES(key), &text, err))
        return NULL;
    buf_add_text(&text, "]");
    json_t *found = json_parse(buf_view(&text), err);
    if (!found) {
        error_set(err, "store_failed", "%s holds a damaged record", store->path);
        error_set_hint(err, "restore that file, or move it away to start without the records");
    }
    return found;
}
