/* Dockerfiles through the parser, and their words through expansion and as patterns and modes. The
 * same file with CRLF must read the same. */
#include "base/text.h"
#include "builder/copy/mode.h"
#include "builder/dockerfile/expand.h"
#include "builder/dockerfile/parse.h"
#include "builder/dockerfile/patterns.h"
#include "fuzz.h"

static void check_word(const Scope *scope, const char *word) {
    cleanup_free char *expanded = NULL;
    Error error = {0};
    if (accepted(expand_word(scope, word, &expanded, &error), &error)) {
        CHECK(strlen(expanded) <= EXPANDED_BYTES_MAX);
        CHECK(strpbrk(word, "$'\"\\`") || streq(expanded, word));
    }
    mode_t mode = 0;
    CHECK(!accepted(mode_apply(word, &mode, &error), &error) || mode <= 07777);
    if (word[0] && accepted(glob_check(word, &error), &error))
        CHECK(glob_matches(word, word) || strpbrk(word, "*?[\\"));
}

static void check_instruction(const Instruction *instruction, char escape) {
    cleanup_strv Strv variables = {0};
    strv_split(&variables, "a=one/two.tar.gz b= c=$a*", " ");
    Scope scope = {&variables, escape};
    CHECK(instruction->line > 0 && instruction->words.count <= WORDS_MAX);
    CHECK(utf8_valid(instruction->text, strlen(instruction->text)));
    if (instruction->keyword == KEYWORD_ENV || instruction->keyword == KEYWORD_LABEL)
        CHECK(instruction->words.count % 2 == 0);
    if (instruction->keyword == KEYWORD_COPY || instruction->keyword == KEYWORD_FROM)
        CHECK(instruction->words.count > 0);
    check_word(&scope, instruction->rest);
    STRV_FOREACH (word, &instruction->words)
        check_word(&scope, word);
    for (size_t i = 0; i < instruction->heredoc_count; i++) {
        cleanup_free char *text = NULL;
        Error error = {0};
        accepted(expand_heredoc(&scope, instruction->heredocs[i].text, &text, &error), &error);
    }
}

static void check_with_crlf(const uint8_t *data, size_t size, const Dockerfile *file) {
    cleanup(dockerfile_clear) Dockerfile other = {0};
    cleanup_buf Buf text = {0};
    Error error;
    for (size_t i = 0; i < size; i++)
        buf_printf(&text, "%s%c", data[i] == '\n' ? "\r" : "", data[i]);
    CHECK(dockerfile_parse(buf_data(&text), buf_size(&text), &other, &error) == 0);
    CHECK(other.count == file->count);
    for (size_t i = 0; i < file->count; i++) {
        const Instruction *a = &file->instructions[i], *b = &other.instructions[i];
        CHECK(a->line == b->line && streq(a->text, b->text) &&
              streq(a->heredoc_lines, b->heredoc_lines));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cleanup(dockerfile_clear) Dockerfile file = {0}, trigger = {0};
    cleanup_strv Strv patterns = {0};
    cleanup_free char *text = xmemdup(data, size);
    Error error = {0};
    if (accepted(patterns_parse_file(&patterns, data, size, &error), &error) &&
        patterns_exclude(&patterns, "src/é") && !patterns_exclude(&patterns, "src/é/a.c"))
        CHECK(patterns_reach_into(&patterns, "src/é"));
    if (accepted(dockerfile_parse_trigger(text, &trigger, &error), &error))
        CHECK(trigger.count == 1 && trigger.instructions[0].keyword != KEYWORD_FROM);
    if (!accepted(dockerfile_parse(data, size, &file, &error), &error))
        return 0;
    for (size_t i = 0; i < file.count; i++)
        check_instruction(&file.instructions[i], file.escape);
    check_with_crlf(data, size, &file);
    return 0;
}
