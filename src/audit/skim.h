/* The strings of a record, read from its text. That is a hundred times faster than parsing it. */
#pragma once

#include "base/buf.h"

/* Part of a line, with its escapes and without quotes. */
typedef struct AuditText {
    const char *text;
    size_t size;
} AuditText;

/* Ready once `rest` is the line. */
typedef struct AuditStrings {
    AuditText rest;
    AuditText key;   /* the latest, at any depth */
    AuditText value; /* `text` is NULL if the string just read was `key` itself */
} AuditStrings;

/* Moves to the next string. False after the last. */
bool audit_strings_next(AuditStrings *strings);

bool audit_text_is(AuditText text, const char *word);
/* `word` as a record would have it, for audit_text_holds(). The caller frees it. */
char *audit_text_escape(const char *word);
bool audit_text_holds(AuditText text, const char *escaped);
