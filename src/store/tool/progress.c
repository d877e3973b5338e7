#include "store/tool/progress.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

#define LOGGED_EVERY_MS 5000

static char shown_step[80];
static double shown_ms;

void progress_show(const char *step, uint64_t done, uint64_t total) {
    cleanup_free char *safe = text_escape(step);
    bool terminal = isatty(STDERR_FILENO);
    if (!terminal && streq(safe, shown_step) && clock_ms() - shown_ms < LOGGED_EVERY_MS)
        return;
    snprintf(shown_step, sizeof shown_step, "%s", safe);
    shown_ms = clock_ms();
    fprintf(stderr, "%s%s: %.1f", terminal ? "\r\033[K" : "", shown_step, (double)done / MIB);
    if (total)
        fprintf(stderr, " of %.1f", (double)total / MIB);
    fputs(terminal ? " MB" : " MB\n", stderr);
}

void progress_end(void) {
    if (shown_step[0] && isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    shown_step[0] = '\0';
}
