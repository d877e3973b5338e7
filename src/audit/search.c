/* Parsing JSON is a hundred times slower than reading it. So both searches look at the head of each
 * line, note where the wanted ones are, and parse only those. */
#include "audit/search.h"

#include "audit/read.h"
#include "base/alloc.h"
#include "base/text.h"

typedef struct LogPosition {
    size_t part, size;
    off_t offset;
    uint64_t seq;
} LogPosition;

typedef struct Search {
    AuditReader reader;
    size_t part; /* the one being walked */
    Buf places;  /* of LogPosition */
    uint64_t *unreadable;

    size_t wanted, found; /* for the latest runs */
    json_t *ends;         /* by id, the LogPosition of an `end` record as a string */

    const char *prefix; /* for an id */
    char *sandbox_text; /* what a record of a run in that sandbox holds */
    Strv ids;           /* that begin with the prefix; two are enough to refuse it */
    json_t *runs;       /* the ids of those in the sandbox that have yet to end */
} Search;

static void search_clear(Search *search) {
    audit_reader_clear(&search->reader);
    buf_clear(&search->places);
    json_decref(search->ends);
    free(search->sandbox_text);
    strv_clear(&search->ids);
    json_decref(search->runs);
}

static int fetch(Search *search, const LogPosition *place, json_t **out, Error *error) {
    TRY(audit_reader_fetch(&search->reader, place->part, place->offset, place->size, out, error));
    *search->unreadable += !*out;
    return 0;
}

/* A torn line has a head, but lacks its end. */
static bool read_head(Search *search, const AuditLine *line, AuditHead *head) {
    bool whole =
        audit_head_parse(line->text, line->size, head) && line->text[line->size - 1] == '}';
    *search->unreadable += !whole;
    return whole;
}

static int note_latest(void *arg, const AuditLine *line, Error *error) {
    Search *search = arg;
    AuditHead head;
    AuditLink link;
    if (!read_head(search, line, &head))
        return 0;
    bool is_end = streq(head.type, "end");
    if (!is_end && !streq(head.type, "start") && !streq(head.type, "sandbox"))
        return 0;
    if (!audit_link_parse(line->text, line->size, &link)) {
        ++*search->unreadable;
        return 0;
    }
    LogPosition place = {search->part, line->size, line->offset, link.seq};
    if (is_end) {
        json_object_set_new(search->ends, head.id,
                            json_stringn_nocheck((const char *)&place, sizeof place));
        return 0;
    }
    buf_add(&search->places, &place, sizeof place);
    return ++search->found >= search->wanted;
}

/* Kept files are older than the chain, but overlap each other, so each gives its own latest. */
static int note_all_latest(Search *search, Error *error) {
    size_t from_chain = 0;
    for (search->part = search->reader.count; search->part-- > 0 && from_chain < search->wanted;) {
        search->found = from_chain;
        TRY(audit_reader_walk(&search->reader, search->part, true, note_latest, search, error));
        if (!search->reader.parts[search->part].kept)
            from_chain = search->found;
    }
    return 0;
}

static int compare_places(const void *a, const void *b) {
    uint64_t first = ((const LogPosition *)a)->seq, second = ((const LogPosition *)b)->seq;
    return (first > second) - (first < second);
}

static int add_row(Search *search, const LogPosition *place, AuditRowMaker *make_row, json_t *rows,
                   Error *error) {
    cleanup_json json_t *start = NULL, *end = NULL;
    TRY(fetch(search, place, &start, error));
    if (!start)
        return 0;
    const char *noted = json_string_value(json_object_get(search->ends, json_text_at(start, "id")));
    if (noted) {
        LogPosition end_place;
        memcpy(&end_place, noted, sizeof end_place);
        TRY(fetch(search, &end_place, &end, error));
    }
    json_array_append_new(rows, make_row(start, end));
    return 0;
}

int audit_list_latest(size_t count, AuditRowMaker *make_row, json_t *rows, uint64_t *unreadable,
                      Error *error) {
    cleanup(search_clear) Search search = {
        .reader.dir = -1, .unreadable = unreadable, .wanted = count, .ends = json_object()};
    TRY(audit_reader_open(&search.reader, error));
    TRY(note_all_latest(&search, error));
    LogPosition *places = (LogPosition *)search.places.memory;
    size_t found = buf_size(&search.places) / sizeof *places;
    if (found > 0)
        qsort(places, found, sizeof *places, compare_places);
    for (size_t i = found - MIN(found, count); i < found; i++)
        TRY(add_row(&search, &places[i], make_row, rows, error));
    return 0;
}

static bool note_id(Search *search, const char *id) {
    bool matches = text_after(id, search->prefix);
    if (matches && !strv_contains(&search->ids, id))
        strv_add(&search->ids, id);
    return matches;
}

static bool is_in_sandbox(Search *search, const AuditLine *line) {
    if (!memmem(line->text, line->size, search->sandbox_text, strlen(search->sandbox_text)))
        return false;
    cleanup_json json_t *record = audit_line_parse(line);
    return note_id(search, json_text_at(record, "sandbox"));
}

static int note_match(void *arg, const AuditLine *line, Error *error) {
    Search *search = arg;
    AuditHead head;
    if (!read_head(search, line, &head))
        return 0;
    bool wanted = note_id(search, head.id);
    if (streq(head.type, "end")) {
        wanted |= json_object_del(search->runs, head.id) == 0;
    } else if (is_in_sandbox(search, line)) {
        wanted = true;
        if (streq(head.type, "start"))
            json_object_set_new(search->runs, head.id, json_true());
    }
    if (wanted)
        buf_add(&search->places, &(LogPosition){search->part, line->size, line->offset},
                sizeof(LogPosition));
    return search->ids.count > 1;
}

int audit_find(const char *prefix, void (*visit)(void *arg, const json_t *record), void *arg,
               uint64_t *unreadable, Error *error) {
    cleanup(search_clear) Search search = {.reader.dir = -1,
                                           .unreadable = unreadable,
                                           .prefix = prefix,
                                           .sandbox_text = xasprintf("\"sandbox\":\"%s", prefix),
                                           .runs = json_object()};
    if (!prefix[0])
        return fail(error, EINVAL, "the id is empty");
    TRY(audit_reader_open(&search.reader, error));
    for (; search.part < search.reader.count && search.ids.count < 2; search.part++)
        TRY(audit_reader_walk(&search.reader, search.part, false, note_match, &search, error));
    if (search.ids.count == 0)
        return fail(error, ENOENT, "no id in the audit log begins with \"%.100s\"", prefix);
    if (search.ids.count > 1)
        return fail(error, EINVAL,
                    "more than one id begins with \"%.100s\", such as %.100s and %.100s", prefix,
                    search.ids.items[0], search.ids.items[1]);
    const LogPosition *places = (const LogPosition *)search.places.memory;
    for (size_t i = 0; i < buf_size(&search.places) / sizeof *places; i++) {
        cleanup_json json_t *record = NULL;
        TRY(fetch(&search, &places[i], &record, error));
        if (record)
            visit(arg, record);
    }
    return 0;
}
