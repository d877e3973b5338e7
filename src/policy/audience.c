/* The field table gives a flag's key, whether a request may set it and whether it varies by call.
 * So a new field or a new hint needs nothing here. */
#include "policy/audience.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/field.h"

#define FLAG_CHARACTERS "abcdefghijklmnopqrstuvwxyz-"

/* What a request has beside its policy, and the fields for which E2B has words of its own. NULL
 * leaves the name to the field table, or else to the flag. */
static const struct OwnName {
    const char *flag;
    const char *names[AUDIENCE_KINDS];
    bool takes_no_value;
} OWN_NAMES[] = {
    {"file",
     {NULL, "files or an upload", "files.write()", "write_file", "write_file"},
     .takes_no_value = true},
    {"out", {NULL, "return_files or a download", "files.read()", "read_file", "read_file"}},
    {"package", {NULL, "packages", "its package manager", "packages", "packages"}},
    {"interpreter",
     {NULL, "the server's choice of interpreter", "the server's choice of interpreter",
      "the choice of interpreter", "the choice of interpreter"}},
    {"timeout", {[AUDIENCE_E2B] = "the call's timeout"}},
    {"allow", {[AUDIENCE_E2B] = "network.allowOut"}},
};

typedef struct Wording {
    const Audience *audience;
    const Policy *policy;
    bool long_lived;
    Buf text;
    /* The settings that were named, by what stands in the way of changing them. */
    Strv users, at_max, fixed;
} Wording;

typedef struct Mention {
    const Field *field; /* either may be NULL */
    const struct OwnName *own;
    char *flag, *value;
    const char *end;
} Mention;

AudienceKind audience_named(const char *name) {
    if (name && streq(name, "cli"))
        return AUDIENCE_CLI;
    return name && streq(name, "model") ? AUDIENCE_TOOLS : AUDIENCE_API;
}

static void mention_clear(Mention *mention) {
    free(mention->flag);
    free(mention->value);
}

static const char *read_value(const char *at, char **value) {
    size_t size = at[0] == ' ' && at[1] != '(' ? strcspn(at + 1, " ") : 0;
    if (size == 0)
        return at;
    const char *end = at + 1 + size;
    if (strchr(".,;", end[-1]))
        end--;
    else if (*end && !text_after(end, " (") && !text_after(end, " or ") && !text_after(end, " or,"))
        return at;
    *value = xmemdup(at + 1, (size_t)(end - at - 1));
    if (!streq(*value, "or"))
        return end;
    free(TAKE(*value));
    return at;
}

/* `at` follows two dashes. False for a flag that is not hutch's. */
static bool read_mention(const char *at, Mention *out) {
    size_t size = strspn(at, FLAG_CHARACTERS);
    out->flag = xmemdup(at, size);
    FIELD_FOREACH (field)
        if (field->flag && streq(field->flag, out->flag))
            out->field = field;
    for (size_t i = 0; i < COUNT(OWN_NAMES); i++)
        if (streq(OWN_NAMES[i].flag, out->flag))
            out->own = &OWN_NAMES[i];
    bool is_switch = out->field && !out->field->value;
    out->end = is_switch ? at + size : read_value(at + size, &out->value);
    cleanup_free char *aside = out->field ? xasprintf(" (%s)", out->field->key) : NULL;
    if (aside && text_after(out->end, aside))
        out->end += strlen(aside);
    return out->field || out->own;
}

static bool is_model(const Wording *wording) {
    return wording->audience->kind == AUDIENCE_MCP || wording->audience->kind == AUDIENCE_TOOLS;
}

static bool is_at_max(const Wording *wording, const Field *field) {
    const Ceiling *ceiling = wording->audience->ceiling;
    return ceiling && field->type->narrow && field->type->narrow != field_any_value &&
           field_same_value(field, wording->policy, ceiling->max);
}

/* A request can only take from the server's list of commands. */
static bool is_operators(const Wording *wording, const Field *field) {
    return wording->audience->ceiling &&
           (!field->type->narrow || (field->type == &COMMANDS_TYPE && is_at_max(wording, field)));
}

static void note(Strv *list, const char *prefix, const char *name) {
    cleanup_free char *whole = xasprintf("%s%s", prefix, name);
    if (!strv_contains(list, whole))
        strv_take(list, TAKE(whole));
}

/* For an image or a backend, `max` lists the choices, under the key's plural. */
static void note_max(Wording *wording, const Field *field) {
    const Ceiling *ceiling = wording->audience->ceiling;
    if (!ceiling)
        return;
    const Strv *choices = field->type == &IMAGE_TYPE     ? &ceiling->images
                          : field->type == &BACKEND_TYPE ? &ceiling->backends
                                                         : NULL;
    cleanup_free char *key = xasprintf("%s%s", field->key, choices ? "s" : "");
    if (choices ? choices->count == 0 : is_at_max(wording, field))
        note(&wording->at_max, "max.", key);
}

/* NULL if the flag serves as it is. */
static char *name_field(Wording *wording, const Field *field) {
    AudienceKind kind = wording->audience->kind;
    if (is_model(wording)) {
        note(&wording->users, "policy.", field->key);
        return xasprintf("policy.%s", field->key);
    }
    if (kind == AUDIENCE_E2B || is_operators(wording, field))
        return xasprintf("the server's policy.%s", field->key);
    note_max(wording, field);
    bool by_flag = kind == AUDIENCE_CLI;
    if (wording->long_lived && !field->per_call)
        note(&wording->fixed, by_flag ? "--" : "policy.", by_flag ? field->flag : field->key);
    return by_flag ? NULL : xasprintf("policy.%s", field->key);
}

static void note_packages(Wording *wording) {
    const Audience *audience = wording->audience;
    bool none_allowed = audience->ceiling && audience->ceiling->packages.count == 0;
    if (audience->kind == AUDIENCE_TOOLS)
        note(&wording->users, "", "packages");
    else if (none_allowed && audience->kind != AUDIENCE_E2B)
        note(is_model(wording) ? &wording->users : &wording->at_max, "max.", "packages");
}

static char *name_mention(Wording *wording, const Mention *mention) {
    const char *own = mention->own ? mention->own->names[wording->audience->kind] : NULL;
    if (streq(mention->flag, "package"))
        note_packages(wording);
    else if (streq(mention->flag, "interpreter") && is_model(wording))
        note(&wording->users, "", own);
    if (own)
        return xstrdup(own);
    if (streq(mention->flag, "file") && wording->long_lived)
        return xstrdup("`hutch sandbox cp`");
    return mention->field ? name_field(wording, mention->field) : NULL;
}

/* Returns where the hint goes on, or NULL if the text at `at` stays as it is. */
static const char *reword_mention(Wording *wording, const char *at) {
    cleanup(mention_clear) Mention mention = {0};
    cleanup_free char *name =
        read_mention(at + strlen("--"), &mention) ? name_mention(wording, &mention) : NULL;
    if (!name)
        return NULL;
    const char *before = buf_data(&wording->text);
    bool adds = text_ends_with(before, "Add ") || text_ends_with(before, " add ");
    if (mention.value && !(mention.own && mention.own->takes_no_value))
        buf_printf(&wording->text, "\"%s\" %s ", mention.value, adds ? "to" : "in");
    buf_add_text(&wording->text, name);
    return mention.end;
}

static void add_sentence(Buf *text, const char *before, Strv *names, const char *after) {
    cleanup_free char *joined = strv_join(names, " or ");
    if (names->count > 0)
        buf_printf(text, " %s%s%s", before, joined, after);
    strv_clear(names);
}

char *audience_reword(const Audience *audience, const Policy *policy, bool long_lived,
                      const char *hint) {
    Wording wording = {audience, policy, long_lived};
    for (const char *at = hint, *next; *at; at = next) {
        bool is_flag = text_after(at, "--") && (at == hint || strchr(" (", at[-1]));
        if (is_flag && (next = reword_mention(&wording, at)))
            continue;
        next = (*at == '`' ? strchr(at + 1, '`') ?: at : at) + 1;
        buf_add(&wording.text, at, (size_t)(next - at));
    }
    add_sentence(&wording.text, "A change of ", &wording.fixed, " takes a new sandbox.");
    add_sentence(&wording.text, "The server's operator must first allow more in ", &wording.at_max,
                 ".");
    add_sentence(&wording.text, "You cannot change ", &wording.users, " yourself: ask your user.");
    return buf_take(&wording.text);
}
