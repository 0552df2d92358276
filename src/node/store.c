#include "node/store.h"

#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/reserve.h"
#include "base/wire.h"

enum {
    CHECKPOINT_PAGES = 1000,
    BUSY_TIMEOUT_MS = 2000,
};

#define RECEIPTS_TABLE "CREATE TABLE receipts (seq INTEGER PRIMARY KEY, receipt TEXT NOT NULL);"

/* Entry N takes the database from format N to N + 1, which PRAGMA user_version records. */
static const char *const migrations[] = {
    "CREATE TABLE sandboxes (seq INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE,"
    "  running INTEGER NOT NULL, record TEXT NOT NULL, recipe TEXT NOT NULL);"
    "CREATE INDEX running ON sandboxes (seq) WHERE running;" RECEIPTS_TABLE,
    "CREATE TABLE providers (name TEXT PRIMARY KEY, provider TEXT NOT NULL);",
    "CREATE TABLE items (kind TEXT NOT NULL, key TEXT NOT NULL, item TEXT NOT NULL,"
    "  PRIMARY KEY (kind, key));"
    "ALTER TABLE sandboxes ADD COLUMN head TEXT;",
    "CREATE TABLE journal (seq INTEGER PRIMARY KEY, entry TEXT NOT NULL);"
    "CREATE TABLE logs (name TEXT PRIMARY KEY COLLATE NOCASE, last INTEGER NOT NULL)"
    "  WITHOUT ROWID;",
};

/* Format 1 began with another key for receipts, and a Cordon that did not know of it may have taken
 * such a database on to a later format. That one left the receipts of what it removed. */
static const char rekey_receipts[] =
    "BEGIN IMMEDIATE; ALTER TABLE receipts RENAME TO earliest;" RECEIPTS_TABLE
    "INSERT INTO receipts SELECT (sandbox << 32) + seq, receipt FROM earliest"
    "  WHERE sandbox IN (SELECT seq FROM sandboxes);"
    "DROP TABLE earliest; COMMIT";

enum statement {
    BEGIN = STORE_ALL + 1,
    COMMIT,
    ROLLBACK,
    INSERT,
    REPLACE,
    UPDATE,
    SET_HEAD,
    ADD_RECEIPT,
    DELETE_RECEIPTS,
    DELETE,
    SET_PROVIDER,
    DELETE_PROVIDER,
    PUT_ITEM,
    GET_ITEM,
    LIST_ITEMS,
    DELETE_ITEM,
    ADD_ENTRY,
    DROP_OLD_ENTRIES,
    SET_LOG_END,
    DELETE_LOG_END,
    DATA_VERSION,
    PAGE,
    PAGE_END,
    STATEMENTS,
};

/* A receipt's number is its sandbox's in the high half and its own in the low, so a launch appends
 * to one page and updates no index. */
#define FIRST_RECEIPT "(SELECT seq << 32 FROM sandboxes WHERE name = ?1)"
#define ITS_RECEIPTS                                                                               \
    " FROM receipts WHERE seq BETWEEN " FIRST_RECEIPT " AND " FIRST_RECEIPT " + 0xffffffff"

#define LAST_ENTRY "(SELECT max(seq) FROM journal)"
#define KEPT_ENTRIES "100000"
#define PAGE_ROWS "1000"

/* No index has this: a launch would pay to keep it. */
#define ITS_ID "json_extract(record, '$.id')"

#define AFTER_POSITION " FROM sandboxes WHERE seq > ?1 ORDER BY seq"

#define NEW_SANDBOX                                                                                \
    "INSERT INTO sandboxes (name, running, record, head, recipe) VALUES (?1, ?2, ?3, ?4, ?5)"

static const char *const sql[STATEMENTS] = {
    [STORE_SANDBOX] = "SELECT record FROM sandboxes WHERE name = ?1",
    [STORE_RECIPE] = "SELECT recipe FROM sandboxes WHERE name = ?1",
    [STORE_ROW] = "SELECT running || record FROM sandboxes WHERE name = ?1",
    [STORE_RECEIPTS] = "SELECT receipt" ITS_RECEIPTS " ORDER BY seq",
    [STORE_LAST_RECEIPT] = "SELECT receipt" ITS_RECEIPTS " ORDER BY seq DESC LIMIT 1",
    [STORE_HEAD] = "SELECT head FROM sandboxes WHERE name = ?1",
    [STORE_LOG_END] = "SELECT last FROM logs WHERE name = ?1",
    [STORE_ENTRY] = "SELECT '[' || seq || ',' || entry || ']' FROM journal"
                    " WHERE seq >= coalesce(?1 + 0, " LAST_ENTRY ") ORDER BY seq LIMIT 1",
    [STORE_RUNNING] = "SELECT record FROM sandboxes WHERE running ORDER BY seq",
    [STORE_WITH_ID] = "SELECT record FROM sandboxes"
                      " WHERE iif(json_valid(record), " ITS_ID " = ?1, 0) ORDER BY seq",
    [STORE_RECENT] =
        "SELECT record FROM sandboxes WHERE seq IN ("
        " SELECT seq FROM sandboxes WHERE running UNION ALL"
        " SELECT * FROM (SELECT seq FROM sandboxes ORDER BY seq DESC LIMIT " PAGE_ROWS "))"
        " ORDER BY seq",
    [STORE_ALL] = "SELECT record FROM sandboxes ORDER BY seq",
    [STORE_PROVIDERS] = "SELECT provider FROM providers",
    [BEGIN] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
    [ROLLBACK] = "ROLLBACK",
    [INSERT] = NEW_SANDBOX,
    [REPLACE] = NEW_SANDBOX " ON CONFLICT (name) DO UPDATE"
                            " SET running = ?2, record = ?3, head = ?4, recipe = ?5",
    [UPDATE] = "UPDATE sandboxes SET running = ?2, record = ?3,"
               " head = ?4 WHERE name = ?1",
    [SET_HEAD] = "UPDATE sandboxes SET head = ?2 WHERE name = ?1",
    [ADD_RECEIPT] = "INSERT INTO receipts VALUES"
                    " (coalesce((SELECT max(seq) + 1" ITS_RECEIPTS "), " FIRST_RECEIPT "), ?2)",
    [DELETE_RECEIPTS] = "DELETE" ITS_RECEIPTS,
    [DELETE] = "DELETE FROM sandboxes WHERE name = ?1",
    [SET_PROVIDER] = "REPLACE INTO providers VALUES (?1, ?2)",
    [DELETE_PROVIDER] = "DELETE FROM providers WHERE name = ?1",
    [PUT_ITEM] = "INSERT INTO items VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET item = ?3",
    [GET_ITEM] = "SELECT item FROM items WHERE kind = ?1 AND key = ?2",
    [LIST_ITEMS] = "SELECT item FROM items WHERE kind = ?1 ORDER BY rowid",
    [DELETE_ITEM] = "DELETE FROM items WHERE kind = ?1 AND key = ?2",
    [ADD_ENTRY] = "INSERT INTO journal (entry) VALUES (?1)",
    [DROP_OLD_ENTRIES] = "DELETE FROM journal WHERE seq <= " LAST_ENTRY " - " KEPT_ENTRIES,
    [SET_LOG_END] = "REPLACE INTO logs VALUES (?1, ?2)",
    [DELETE_LOG_END] = "DELETE FROM logs WHERE name = ?1",
    [DATA_VERSION] = "PRAGMA data_version",
    [PAGE] = "SELECT record" AFTER_POSITION " LIMIT " PAGE_ROWS,
    [PAGE_END] = "SELECT seq" AFTER_POSITION " LIMIT 1 OFFSET " PAGE_ROWS " - 1",
};

struct store {
    sqlite3 *db;
    char *path;
    sqlite3_stmt *prepared[STATEMENTS]; /* on first use */
    int log_pages;
    uint64_t data_version;
    json_t *owed;
    struct error refusal; /* if it has a code, the answer to everything */
};

static bool damaged(const struct store *store, const char *how, struct error *err)
{
    error_set(err, "store_damaged", "%s is damaged: %s", store->path, how);
    return fail_hint(err, "run `cordon node stop`, then restore that file, or move cordon.db* away "
                          "to start without the records and providers");
}

static bool store_failed(struct store *store, struct error *err)
{
    int cause = sqlite3_errcode(store->db) & 0xff;
    if (cause == SQLITE_CORRUPT || cause == SQLITE_NOTADB) {
        /* What is left of it stays as it is, and so does its log, for whoever recovers it. */
        damaged(store, sqlite3_errmsg(store->db), &store->refusal);
        sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        *err = store->refusal;
        return false;
    }
    if (sqlite3_extended_errcode(store->db) == SQLITE_CONSTRAINT_UNIQUE)
        return fail(err, "name_taken", "%s has a sandbox of that name already", store->path);
    error_set(err, "store_failed", "%s: %s", store->path, sqlite3_errmsg(store->db));
    return fail_hint(err, "check that its disk has room and is writable; `cordon rm` frees a "
                          "stopped sandbox's files");
}

static bool is_usable(const struct store *store, struct error *err)
{
    if (store->refusal.code[0])
        *err = store->refusal;
    return !store->refusal.code[0];
}

/* Binds `values`, which end with NULL, and appends each row to `rows` as a string. */
static bool run(struct store *store, int which, const char *const *values, struct buf *rows,
                struct error *err)
{
    sqlite3_stmt **statement = &store->prepared[which];
    if (!is_usable(store, err))
        return false;
    if (!*statement && sqlite3_prepare_v3(store->db, sql[which], -1, SQLITE_PREPARE_PERSISTENT,
                                          statement, NULL) != SQLITE_OK)
        return store_failed(store, err);
    if (!sqlite3_stmt_readonly(*statement) && sqlite3_get_autocommit(store->db))
        reserve_make_room();
    for (int i = 0; values && values[i]; i++)
        sqlite3_bind_text(*statement, i + 1, values[i], -1, SQLITE_STATIC);
    int status;
    while ((status = sqlite3_step(*statement)) == SQLITE_ROW && rows)
        buf_put_string(rows, (const char *)sqlite3_column_text(*statement, 0) ?: "null");
    bool done = status == SQLITE_DONE || store_failed(store, err);
    sqlite3_reset(*statement);
    sqlite3_clear_bindings(*statement);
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

static bool add_entry(struct store *store, const json_t *entry, struct error *err)
{
    size_t i;
    const json_t *log;
    json_array_foreach (json_object_get(entry, "logs"), i, log) {
        scoped_free char *last = xasprintf("%lld", json_get_integer(log, "last"));
        if (!run(store, SET_LOG_END, VALUES(json_get_string(log, "name"), last), NULL, err))
            return false;
    }
    scoped_buf struct buf text = { 0 };
    json_write(&text, entry);
    return run(store, ADD_ENTRY, VALUES(text.data), NULL, err);
}

static int read_number(void *ret, int columns, char **values, char **names)
{
    *(size_t *)ret = strtoul(values[0], NULL, 10);
    return 0;
}

static bool has_earliest_receipts(const struct store *store)
{
    return sqlite3_table_column_metadata(store->db, NULL, "receipts", "sandbox", NULL, NULL, NULL,
                                         NULL, NULL) == SQLITE_OK;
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
    return !has_earliest_receipts(store) ||
           sqlite3_exec(store->db, rekey_receipts, NULL, NULL, NULL) == SQLITE_OK ||
           store_failed(store, err);
}

/* Taking this hook also takes checkpoints out of the commit that happens to cross the line. */
static int note_log_size(void *store, sqlite3 *db, const char *name, int pages)
{
    ((struct store *)store)->log_pages = pages;
    return SQLITE_OK;
}

/* SQLite would take an empty file for a new database, and delete the log beside it. */
static bool was_emptied(const struct store *store, const char *state_dir)
{
    struct stat st;
    if (stat(store->path, &st) < 0 || st.st_size > 0)
        return false;
    scoped_free char *sandboxes = path_join(state_dir, "sandboxes");
    return access(sandboxes, F_OK) == 0;
}

struct store *store_open(const char *state_dir, struct error *err)
{
    struct store *store = xnew(struct store);
    store->path = path_join(state_dir, "cordon.db");
    if (was_emptied(store, state_dir)) {
        damaged(store, "it is empty", err);
        store_close(store);
        return NULL;
    }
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

struct store *store_refusing(const struct error *why)
{
    struct store *store = xnew(struct store);
    store->refusal = *why;
    return store;
}

void store_close(struct store *store)
{
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(store->prepared[i]);
    sqlite3_close(store->db);
    json_decref(store->owed);
    free(store->path);
    free(store);
}

void store_tidy(struct store *store)
{
    struct error unheard; /* on a full disk, the checkpoint may be what makes room */
    if (store->log_pages < CHECKPOINT_PAGES)
        return;
    run(store, DROP_OLD_ENTRIES, NULL, NULL, &unheard);
    if (!store->refusal.code[0] &&
        sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_RESTART, NULL, NULL) ==
            SQLITE_OK)
        store->log_pages = 0;
}

/* Through SQLite's own descriptor: closing another would look like an edit to node/drift.c. */
bool store_sync(struct store *store)
{
    sqlite3_file *log = NULL;
    return store->db &&
           sqlite3_file_control(store->db, NULL, SQLITE_FCNTL_JOURNAL_POINTER, &log) == SQLITE_OK &&
           log && log->pMethods && log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) == SQLITE_OK;
}

bool store_edited(struct store *store)
{
    struct error unheard; /* the next query will say */
    scoped_buf struct buf row = { 0 };
    uint64_t before = store->data_version;
    if (run(store, DATA_VERSION, NULL, &row, &unheard) && row.data)
        store->data_version = strtoull(row.data, NULL, 10);
    return store->data_version != before;
}

void store_forget(struct store *store)
{
    if (store->db)
        sqlite3_db_release_memory(store->db);
}

bool store_has_moved(struct store *store)
{
    int moved = 0;
    if (store->db)
        sqlite3_file_control(store->db, NULL, SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

bool store_commit(struct store *store, enum store_change change, const char *name, const char *row,
                  const char *recipe, const char *head, const char *receipt, const json_t *entry,
                  struct error *err)
{
    static const int statements[] = {
        [STORE_ADD] = INSERT, [STORE_REPLACE] = REPLACE, [STORE_UPDATE] = UPDATE
    };
    const char running[] = { row[0], '\0' }, *record = row + 1;
    bool done =
        run(store, BEGIN, NULL, NULL, err) &&
        run(store, statements[change], VALUES(name, running, record, head, recipe), NULL, err) &&
        run(store, ADD_RECEIPT, VALUES(name, receipt), NULL, err) && add_entry(store, entry, err);
    return conclude(store, done, err);
}

bool store_set_heads(struct store *store, const json_t *heads, struct error *err)
{
    const char *name;
    const json_t *head;
    bool done = run(store, BEGIN, NULL, NULL, err);
    json_object_foreach ((json_t *)heads, name, head)
        done = done && run(store, SET_HEAD, VALUES(name, json_string_value(head)), NULL, err);
    return conclude(store, done, err);
}

bool store_remove(struct store *store, const char *name, const json_t *entry, struct error *err)
{
    bool done = run(store, BEGIN, NULL, NULL, err) &&
                run(store, DELETE_RECEIPTS, VALUES(name), NULL, err) &&
                run(store, DELETE_LOG_END, VALUES(name), NULL, err) &&
                run(store, DELETE, VALUES(name), NULL, err) && add_entry(store, entry, err);
    if (!conclude(store, done, err))
        return false;
    json_object_del(store->owed, name);
    return true;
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
    if (!is_usable(store, err))
        return false;
    if (sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
        SQLITE_OK) {
        store->log_pages = 0;
        return true;
    }
    error_set(err, "store_failed", "the change is made, but %s may still hold an old secret: %s",
              store->path, sqlite3_errmsg(store->db));
    return fail_hint(err, "close any program that has it open, and run `cordon node stop`");
}

static json_t *parse_row(const struct store *store, const char *row, struct error *err)
{
    json_t *value = json_loads(row, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, NULL);
    if (!value)
        damaged(store, "a record in it is not JSON", err);
    return value;
}

static json_t *parse_rows(const struct store *store, const struct buf *rows, struct error *err)
{
    scoped_json json_t *found = json_array();
    struct cursor in = buf_view(rows);
    for (const char *row; cursor_string(&in, &row);)
        if (json_array_append_new(found, parse_row(store, row, err)) < 0)
            return NULL;
    return move_ptr(&found);
}

static json_t *find(struct store *store, int which, const char *const *values, bool secret,
                    struct error *err)
{
    scoped_buf struct buf rows = { .secret = secret };
    return run(store, which, values, &rows, err) ? parse_rows(store, &rows, err) : NULL;
}

json_t *store_owed(struct store *store)
{
    return store->owed = store->owed ?: json_object();
}

static const json_t *owed_end(const struct store *store, const json_t *record)
{
    const char *name = json_get_string(record, "name") ?: "";
    return json_object_get(json_object_get(store->owed, name), "record");
}

static void show_owed(const struct store *store, enum store_query query, json_t *records)
{
    for (size_t i = json_array_size(records); i-- > 0;) {
        const json_t *ended = owed_end(store, json_array_get(records, i));
        if (ended && query == STORE_RUNNING)
            json_array_remove(records, i);
        else if (ended)
            json_array_set_new(records, i, json_deep_copy(ended));
    }
}

json_t *store_find(struct store *store, enum store_query query, const char *key, struct error *err)
{
    json_t *found = find(store, (int)query, VALUES(key), query == STORE_PROVIDERS, err);
    if (query == STORE_SANDBOX || query == STORE_WITH_ID || query == STORE_RUNNING ||
        query == STORE_RECENT)
        show_owed(store, query, found);
    return found;
}

bool store_page_texts(struct store *store, json_int_t *position, struct buf *ret, struct error *err)
{
    scoped_free char *after = xasprintf("%lld", *position);
    scoped_json json_t *end = find(store, PAGE_END, VALUES(after), false, err);
    *position = json_integer_value(json_array_get(end, 0));
    return end && run(store, PAGE, VALUES(after), ret, err);
}

json_t *store_parse_record(const struct store *store, const char *text, struct error *err)
{
    scoped_json json_t *record = parse_row(store, text, err);
    const json_t *ended = owed_end(store, record);
    return ended ? json_deep_copy(ended) : move_ptr(&record);
}

json_t *store_page(struct store *store, json_int_t *position, struct error *err)
{
    scoped_buf struct buf rows = { 0 };
    json_t *records =
        store_page_texts(store, position, &rows, err) ? parse_rows(store, &rows, err) : NULL;
    show_owed(store, STORE_ALL, records);
    return records;
}

bool store_find_texts(struct store *store, enum store_query query, const char *key, struct buf *ret,
                      struct error *err)
{
    return run(store, (int)query, VALUES(key), ret, err);
}

bool store_put(struct store *store, const char *kind, const char *key, const json_t *item,
               struct error *err)
{
    scoped_buf struct buf text = { .secret = true };
    if (item)
        json_write(&text, item);
    return run(store, item ? PUT_ITEM : DELETE_ITEM, VALUES(kind, key, text.data), NULL, err);
}

bool store_put_noted(struct store *store, const char *kind, const char *key, const json_t *item,
                     const json_t *entry, struct error *err)
{
    bool done = run(store, BEGIN, NULL, NULL, err) && store_put(store, kind, key, item, err) &&
                add_entry(store, entry, err);
    return conclude(store, done, err);
}

bool store_note(struct store *store, const json_t *entry, struct error *err)
{
    return conclude(store, run(store, BEGIN, NULL, NULL, err) && add_entry(store, entry, err), err);
}

json_t *store_get(struct store *store, const char *kind, const char *key, struct error *err)
{
    scoped_json json_t *found = find(store, GET_ITEM, VALUES(kind, key), true, err);
    return found ? json_incref(json_array_get(found, 0)) ?: json_null() : NULL;
}

json_t *store_list(struct store *store, const char *kind, struct error *err)
{
    return find(store, LIST_ITEMS, VALUES(kind), true, err);
}
