/* There is no index to keep right: the log is read backwards, so a run's end is met before its
 * start, and lines are judged by their text. Only the records that are returned are parsed. */
#include "audit/runs.h"

#include <sys/stat.h>

#include "audit/read.h"
#include "audit/skim.h"
#include "base/alloc.h"
#include "base/loop/worker.h"

/* Where a record is. A `size` of 0 stands for none. */
typedef struct Place {
    size_t part, size;
    off_t offset;
    uint64_t seq;
} Place;

typedef struct Walk Walk;
/* Returns true to leave the rest of the part. */
typedef bool RecordVisit(Walk *walk, const AuditLine *line, const AuditHead *head, Place place);

struct Walk {
    AuditReader reader;
    size_t part;
    RecordVisit *visit;
};

static int visit_line(void *arg, const AuditLine *line, Error *error) {
    Walk *walk = arg;
    AuditHead head;
    AuditLink link;
    if (task_is_cancelled())
        return fail(error, ECANCELED, "the search was given up");
    if (!audit_head_parse(line->text, line->size, &head) ||
        !audit_link_parse(line->text, line->size, &link))
        return 0;
    return walk->visit(walk, line, &head, (Place){walk->part, line->size, line->offset, link.seq});
}

/* A file that retention has removed since the reader was opened counts as empty. */
static int walk_part(Walk *walk, RecordVisit *visit, Error *error) {
    walk->visit = visit;
    int result = audit_reader_walk(&walk->reader, walk->part, true, visit_line, walk, error);
    return result == -ENOENT ? 0 : result;
}

static int fetch(Walk *walk, Place place, json_t **out, Error *error) {
    if (place.size == 0)
        return 0;
    int result =
        audit_reader_fetch(&walk->reader, place.part, place.offset, place.size, out, error);
    return result == -ENOENT ? 0 : result;
}

static bool passes(const char *wanted, AuditText text) {
    return !wanted || audit_text_is(text, wanted);
}

/* Listing */

typedef struct Ending {
    Place place;
    bool passes;
    unsigned words; /* a bit for each that it holds */
} Ending;

typedef struct Match {
    Place start, end;
} Match;

typedef struct Listing {
    Walk walk;
    const RunFilter *filter;
    Strv words;      /* escaped */
    json_t *endings; /* by id, the bytes of an Ending whose start has yet to be met */
    Match *matches;
    size_t count, most; /* a part is left when `count` reaches `most` */
    uint64_t after, latest;
} Listing;

static void listing_clear(Listing *listing) {
    audit_reader_clear(&listing->walk.reader);
    strv_clear(&listing->words);
    json_decref(listing->endings);
    free(listing->matches);
}

static unsigned words_in(const Listing *listing, AuditText text) {
    unsigned found = 0;
    for (size_t i = 0; text.text && i < listing->words.count; i++)
        found |= (unsigned)audit_text_holds(text, listing->words.items[i]) << i;
    return found;
}

/* The end of a sandbox is left out: it has no `denials`. */
static void note_ending(Listing *listing, const AuditLine *line, const char *id, Place place) {
    AuditStrings at = {{line->text, line->size}};
    AuditText status = {0};
    Ending ending = {place};
    bool is_of_run = false, has_denials = false;
    while (audit_strings_next(&at) && !audit_text_is(at.key, "isolation")) {
        is_of_run |= audit_text_is(at.key, "denials");
        if (audit_text_is(at.key, "status"))
            status = at.value;
        if (audit_text_is(at.key, "target")) {
            has_denials = true;
            ending.words |= words_in(listing, at.value);
        }
    }
    ending.passes =
        passes(listing->filter->status, status) && (has_denials || !listing->filter->has_denials);
    if (is_of_run)
        json_object_set_new(listing->endings, id,
                            json_stringn_nocheck((const char *)&ending, sizeof ending));
}

static Ending take_ending(Listing *listing, const char *id) {
    const RunFilter *filter = listing->filter;
    const char *noted = json_string_value(json_object_get(listing->endings, id));
    Ending ending = {.passes = !filter->has_denials &&
                               streq(filter->status ?: RUN_UNFINISHED, RUN_UNFINISHED)};
    if (noted)
        memcpy(&ending, noted, sizeof ending);
    json_object_del(listing->endings, id);
    return ending;
}

/* The policy, which comes last, is the operator's: no client may search it. */
static bool start_passes(const Listing *listing, const AuditLine *line, unsigned words) {
    const RunFilter *filter = listing->filter;
    AuditStrings at = {{line->text, line->size}};
    AuditText sandbox = {0}, language = {0};
    if (!filter->sandbox && !filter->language && listing->words.count == 0)
        return true;
    while (audit_strings_next(&at) && !audit_text_is(at.key, "policy")) {
        if (audit_text_is(at.key, "sandbox"))
            sandbox = at.value;
        else if (audit_text_is(at.key, "language"))
            language = at.value;
        else if (audit_text_is(at.key, "code") || audit_text_is(at.key, "command") ||
                 audit_text_is(at.key, "args") || audit_text_is(at.key, "id"))
            words |= words_in(listing, at.value);
    }
    return passes(filter->sandbox, sandbox) && passes(filter->language, language) &&
           words + 1 == 1U << listing->words.count;
}

static bool note_record(Walk *walk, const AuditLine *line, const AuditHead *head, Place place) {
    Listing *listing = (Listing *)walk;
    const RunFilter *filter = listing->filter;
    if (listing->latest == 0) {
        listing->latest = place.seq;
        /* A log that has been replaced is all new. */
        listing->after = filter->after > place.seq ? 0 : filter->after;
    }
    bool is_new = place.seq > listing->after,
         is_own = !filter->who || streq(head->who, filter->who);
    /* An older hutch named no owner in an `end` record. */
    if (is_new && (is_own || !head->who[0]) && streq(head->type, "end"))
        note_ending(listing, line, head->id, place);
    if (streq(head->type, "start")) {
        Ending ending = take_ending(listing, head->id);
        if (is_own && (is_new || ending.place.size) && ending.passes &&
            place.seq < (filter->before ?: UINT64_MAX) && start_passes(listing, line, ending.words))
            *APPEND(listing->matches, listing->count) = (Match){place, ending.place};
    }
    return listing->count >= listing->most || (!is_new && json_object_size(listing->endings) == 0);
}

static int compare_matches(const void *a, const void *b) {
    uint64_t first = ((const Match *)a)->start.seq, second = ((const Match *)b)->start.seq;
    return (first < second) - (first > second);
}

/* Kept files are older than the chain, but overlap each other, so each gives its own latest. */
static int find_matches(Listing *listing, size_t wanted, Error *error) {
    Walk *walk = &listing->walk;
    for (walk->part = walk->reader.count; walk->part-- > 0;) {
        bool is_kept = walk->reader.parts[walk->part].kept;
        listing->most = is_kept ? listing->count + wanted : wanted;
        int stopped = walk_part(walk, note_record, error);
        if (stopped < 0 || (stopped && !is_kept))
            return MIN(stopped, 0);
        if (is_kept && listing->count > 0)
            qsort(listing->matches, listing->count, sizeof(Match), compare_matches);
        listing->count = MIN(listing->count, wanted);
    }
    return 0;
}

int audit_list_runs(const RunFilter *filter, size_t limit, AuditRowMaker *make_row, RunPage *page,
                    Error *error) {
    cleanup(listing_clear) Listing listing = {
        .walk.reader = {.dir = -1, .is_lazy = true}, .filter = filter, .endings = json_object()};
    for (size_t i = 0; i < MIN(filter->words.count, RUN_WORDS_MAX); i++)
        strv_take(&listing.words, audit_text_escape(filter->words.items[i]));
    TRY(audit_reader_open(&listing.walk.reader, error));
    TRY(find_matches(&listing, limit + 1, error));
    for (size_t i = 0; i < MIN(listing.count, limit) && !task_is_cancelled(); i++) {
        cleanup_json json_t *start = NULL, *end = NULL;
        TRY(fetch(&listing.walk, listing.matches[i].start, &start, error));
        TRY(fetch(&listing.walk, listing.matches[i].end, &end, error));
        if (start)
            json_array_append_new(page->rows, make_row(start, end));
    }
    page->next = listing.count > limit ? listing.matches[limit - 1].start.seq : 0;
    page->latest = listing.latest;
    return 0;
}

void run_filter_clear(RunFilter *filter) {
    free(filter->who);
    free(filter->sandbox);
    free(filter->language);
    free(filter->status);
    strv_clear(&filter->words);
}

/* One run */

typedef struct Lookup {
    Walk walk;
    const char *id, *who;
    Place start, output, end;
    const char *sandbox; /* NULL for a run that had one to itself, under its own id */
    Place *requests;     /* the latest first */
    size_t count;
    uint64_t request_count;
} Lookup;

static void lookup_clear(Lookup *lookup) {
    audit_reader_clear(&lookup->walk.reader);
    free(lookup->requests);
}

static bool note_own(Walk *walk, const AuditLine *line, const AuditHead *head, Place place) {
    Lookup *lookup = (Lookup *)walk;
    if (!streq(head->id, lookup->id))
        return false;
    if (streq(head->type, "end"))
        lookup->end = place;
    else if (streq(head->type, "output"))
        lookup->output = place;
    else if (streq(head->type, "start") && (!lookup->who || streq(head->who, lookup->who)))
        lookup->start = place;
    return lookup->start.size > 0;
}

static bool note_request(Walk *walk, const AuditLine *line, const AuditHead *head, Place place) {
    Lookup *lookup = (Lookup *)walk;
    if (place.seq <= lookup->start.seq)
        return true;
    bool is_later = lookup->sandbox && lookup->end.size && place.seq > lookup->end.seq;
    if (!is_later && streq(head->type, "network") &&
        streq(head->id, lookup->sandbox ?: lookup->id) &&
        ++lookup->request_count <= RUN_REQUESTS_MAX)
        *APPEND(lookup->requests, lookup->count) = place;
    return false;
}

static int read_requests(Lookup *lookup, RunRecords *out, Error *error) {
    Walk *walk = &lookup->walk;
    const char *sandbox = json_text_at(out->start, "sandbox");
    lookup->sandbox = sandbox[0] && !streq(sandbox, lookup->id) ? sandbox : NULL;
    for (walk->part = walk->reader.count; walk->part-- > lookup->start.part;)
        TRY(walk_part(walk, note_request, error));
    out->requests = json_array();
    out->request_count = lookup->request_count;
    for (size_t i = lookup->count; i-- > 0;) {
        json_t *record = NULL;
        TRY(fetch(walk, lookup->requests[i], &record, error));
        json_array_append_new(out->requests, record);
    }
    return 0;
}

int audit_read_run(const char *id, const char *who, RunRecords *out, Error *error) {
    cleanup(lookup_clear)
        Lookup lookup = {.walk.reader = {.dir = -1, .is_lazy = true}, .id = id, .who = who};
    Walk *walk = &lookup.walk;
    TRY(audit_reader_open(&walk->reader, error));
    for (walk->part = walk->reader.count; !lookup.start.size && walk->part-- > 0;)
        TRY(walk_part(walk, note_own, error));
    TRY(fetch(walk, lookup.start, &out->start, error));
    if (!out->start)
        return fail(error, ENOENT, "there is no run \"%.80s\" in the audit log", id);
    TRY(fetch(walk, lookup.output, &out->output, error));
    TRY(fetch(walk, lookup.end, &out->end, error));
    return read_requests(&lookup, out, error);
}

void run_records_clear(RunRecords *records) {
    json_decref(records->start);
    json_decref(records->output);
    json_decref(records->end);
    json_decref(records->requests);
}

uint64_t audit_change_mark(const char *path) {
    struct stat status;
    return stat(path, &status) < 0 ? 0 : (uint64_t)status.st_ino << 40 ^ (uint64_t)status.st_size;
}
