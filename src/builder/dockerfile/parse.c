#include "builder/dockerfile/parse.h"

#include <ctype.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "builder/dockerfile/forms.h"
#include "builder/dockerfile/lines.h"

static void instruction_clear(Instruction *instruction) {
    for (size_t i = 0; i < instruction->heredoc_count; i++) {
        free(instruction->heredocs[i].name);
        free(instruction->heredocs[i].text);
    }
    free(instruction->heredocs);
    free(instruction->heredoc_lines);
    free(instruction->text);
    strv_clear(&instruction->flags);
    strv_clear(&instruction->words);
}

void dockerfile_clear(Dockerfile *file) {
    for (size_t i = 0; i < file->count; i++)
        instruction_clear(&file->instructions[i]);
    free(file->instructions);
    *file = (Dockerfile){0};
}

/* Any other frontend is a program that defines a language of its own. */
static bool is_standard_syntax(const char *image) {
    const char *name = text_after(image, "docker.io/") ?: image;
    const char *rest =
        text_after(name, "docker/dockerfile-upstream") ?: text_after(name, "docker/dockerfile");
    return rest && strchr(":@", rest[0]);
}

/* Returns whether the line is a directive. */
static int read_directive(char *line, Dockerfile *file, Error *error) {
    char *value = trim_blanks(line);
    if (*value++ != '#' || !strchr(value, '='))
        return 0;
    const char *name = trim_blanks(strsep(&value, "="));
    value = trim_blanks(value);
    if (strcasecmp(name, "syntax") == 0 && !is_standard_syntax(value))
        return fail(error, EOPNOTSUPP, "the syntax \"%.100s\" is not supported", value);
    if (strcasecmp(name, "escape") != 0)
        return strcasecmp(name, "syntax") == 0 || strcasecmp(name, "check") == 0;
    if (!streq(value, "\\") && !streq(value, "`"))
        return fail(error, EINVAL, "the escape character is \\ or `, not \"%.40s\"", value);
    file->escape = value[0];
    return 1;
}

/* It takes a copy of the lines, since to the rest of the parser a directive is a comment. */
static int read_directives(Lines lines, Dockerfile *file, Error *error) {
    int found = 1;
    while (found == 1) {
        cleanup_free char *line = lines_take(&lines);
        found = line ? read_directive(line, file, error) : 0;
    }
    return found < 0 ? fail_prefix(error, "line %u", lines.number) : 0;
}

/* Cuts off an escape that only blanks follow, unless another one precedes it. */
static bool cut_continuation(char *line, char escape) {
    char *last = strrchr(line, escape);
    if (!last || *skip_blanks(last + 1) || (last > line && last[-1] == escape))
        return false;
    *last = '\0';
    return true;
}

/* Joins continued lines, and drops the comments and empty lines among them. NULL at the end. */
static char *take_instruction_text(Lines *lines, char escape, unsigned *first_line) {
    cleanup_buf Buf joined = {0};
    *first_line = 0;
    for (bool continues = true; continues;) {
        cleanup_free char *line = lines_take(lines);
        if (!line)
            break;
        if (strchr("#", *skip_blanks(line)))
            continue;
        *first_line = *first_line ?: lines->number;
        continues = cut_continuation(line, escape);
        buf_add_text(&joined, line);
    }
    cleanup_free char *text = buf_take(&joined);
    return *first_line ? xstrdup(trim_blanks(text)) : NULL;
}

static int read_heredoc(Lines *lines, const char *word, bool strips_tabs, Heredoc *heredoc,
                        Buf *written, Error *error) {
    cleanup_buf Buf text = {0};
    heredoc->name = unquote(word);
    heredoc->expands = streq(heredoc->name, word);
    for (;;) {
        cleanup_free char *line = lines_take(lines);
        if (!line)
            return fail(error, EINVAL,
                        "no line \"%.40s\" ends the here-document; it may have no blanks around it",
                        heredoc->name);
        buf_printf(written, "\n%s", line);
        const char *stripped = line + (strips_tabs ? strspn(line, "\t") : 0);
        if (streq(stripped, heredoc->name))
            break;
        buf_printf(&text, "%s\n", stripped);
    }
    heredoc->text = buf_take(&text);
    return 0;
}

/* If word *at opens a here-document, returns its name as written, and leaves *at on the word that
 * has it. After a blank a name must look like one, since `1 << 2` is arithmetic. */
static const char *heredoc_name(const Strv *words, size_t *at, bool *strips_tabs) {
    const char *word = words->items[*at];
    const char *name = text_after(word + strspn(word, "0123456789"), "<<");
    if (!name || strchr(name, '<'))
        return NULL;
    *strips_tabs = name[0] == '-';
    if (name[*strips_tabs])
        return name + *strips_tabs;
    name = words->items[*at + 1];
    if (!name || strpbrk(name, "()") ||
        !(isalpha((unsigned char)name[0]) || strchr("_'\"", name[0])))
        return NULL;
    ++*at;
    return name;
}

static bool takes_heredocs(const Instruction *instruction) {
    Keyword keyword = instruction->keyword;
    return !instruction->is_json &&
           (keyword == KEYWORD_RUN || keyword == KEYWORD_COPY || keyword == KEYWORD_ADD);
}

static int read_heredocs(Lines *lines, Instruction *instruction, Error *error) {
    cleanup_strv Strv words = {0};
    cleanup_buf Buf written = {0};
    if (takes_heredocs(instruction)) {
        split_words(instruction->rest, '\\', &words);
        if (strstr(instruction->rest, "<<"))
            strv_clear(&instruction->words);
        else
            strv_clear(&words);
    }
    for (size_t at = 0; at < words.count; at++) {
        bool strips_tabs = false;
        const char *name = heredoc_name(&words, &at, &strips_tabs);
        if (!name)
            strv_add(&instruction->words, words.items[at]);
        else
            TRY(read_heredoc(lines, name, strips_tabs,
                             APPEND(instruction->heredocs, instruction->heredoc_count), &written,
                             error));
    }
    instruction->heredoc_lines = buf_take(&written);
    if (!utf8_valid(instruction->heredoc_lines, strlen(instruction->heredoc_lines)))
        return fail(error, EILSEQ, "a here-document is not UTF-8; save the file as UTF-8");
    return 0;
}

static int check_trigger(const Instruction *trigger, Error *error) {
    Keyword keyword = trigger->keyword;
    if (keyword == KEYWORD_ONBUILD || keyword == KEYWORD_FROM || keyword == KEYWORD_MAINTAINER)
        return fail(error, EINVAL, "ONBUILD takes neither ONBUILD, FROM nor MAINTAINER");
    return 0;
}

/* An ONBUILD keeps its instruction as text. It is read here for its errors and its length. */
static int read_trigger(Lines *lines, Instruction *onbuild, char escape, Error *error) {
    cleanup(instruction_clear) Instruction trigger = {.text = xstrdup(onbuild->rest)};
    TRY(instruction_read(&trigger, escape, error));
    TRY(check_trigger(&trigger, error));
    TRY(read_heredocs(lines, &trigger, error));
    onbuild->heredoc_lines = TAKE(trigger.heredoc_lines);
    return instruction_check(&trigger, error);
}

static int read_instruction(Lines *lines, Instruction *instruction, char escape, Error *error) {
    if (!utf8_valid(instruction->text, strlen(instruction->text)))
        return fail(error, EILSEQ, "it is not UTF-8; save the file as UTF-8");
    TRY(instruction_read(instruction, escape, error));
    if (instruction->keyword == KEYWORD_ONBUILD)
        return read_trigger(lines, instruction, escape, error);
    TRY(read_heredocs(lines, instruction, error));
    return instruction_check(instruction, error);
}

static int read_instructions(Lines *lines, Dockerfile *file, Error *error) {
    unsigned line;
    for (char *text; (text = take_instruction_text(lines, file->escape, &line));) {
        Instruction *instruction = APPEND(file->instructions, file->count);
        *instruction = (Instruction){.line = line, .text = text};
        if (file->count > INSTRUCTIONS_MAX)
            return fail(error, E2BIG, "line %u: there are more than %d instructions", line,
                        INSTRUCTIONS_MAX);
        if (read_instruction(lines, instruction, file->escape, error) < 0)
            return fail_prefix(error, "line %u", line);
    }
    return 0;
}

static int check_stages(const Dockerfile *file, Error *error) {
    cleanup_strv Strv names = {0};
    for (size_t i = 0; i < file->count; i++) {
        const Instruction *at = &file->instructions[i];
        if (at->keyword != KEYWORD_FROM && at->keyword != KEYWORD_ARG && names.count == 0)
            return fail(error, EINVAL, "line %u: only ARG may come before the first FROM",
                        at->line);
        if (at->keyword != KEYWORD_FROM)
            continue;
        const char *name = at->words.items[1];
        if (name && strv_contains(&names, name))
            return fail(error, EINVAL, "line %u: another stage is named \"%.100s\"", at->line,
                        name);
        if (names.count == STAGES_MAX)
            return fail(error, E2BIG, "line %u: there are more than %d stages", at->line,
                        STAGES_MAX);
        strv_add(&names, name ?: "");
    }
    return names.count ? 0 : fail(error, EINVAL, "it has no FROM");
}

int dockerfile_parse(const void *data, size_t size, Dockerfile *out, Error *error) {
    Lines lines;
    *out = (Dockerfile){.escape = '\\'};
    if (size > DOCKERFILE_BYTES_MAX)
        return fail(error, EFBIG, "it is larger than 1 MB");
    TRY(lines_open(&lines, data, size, error));
    TRY(read_directives(lines, out, error));
    TRY(read_instructions(&lines, out, error));
    return check_stages(out, error);
}

int dockerfile_parse_trigger(const char *text, Dockerfile *out, Error *error) {
    Lines lines;
    *out = (Dockerfile){.escape = '\\'};
    TRY(lines_open(&lines, text, strlen(text), error));
    TRY(read_instructions(&lines, out, error));
    if (out->count != 1)
        return fail(error, EINVAL, "it is not one instruction");
    return check_trigger(&out->instructions[0], error);
}
