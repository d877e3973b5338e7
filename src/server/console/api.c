/* The page holds a token and shows what hostile code wrote, so its policy leaves a mistake in it no
 * way to run a script, to load anything from elsewhere, or to be framed. */
#include "server/console/api.h"

#include "base/text.h"
#include "server/v1/api.h"

#define HTML "text/html; charset=utf-8"
#define CSS "text/css; charset=utf-8"
#define SVG "image/svg+xml"
#define SCRIPT "text/javascript; charset=utf-8"

static const unsigned char INDEX_HTML[] = {
#include "index.html.inc"
};
static const unsigned char CONSOLE_CSS[] = {
#include "console.css.inc"
};
static const unsigned char ICON_SVG[] = {
#include "icon.svg.inc"
};
static const unsigned char API_JS[] = {
#include "api.js.inc"
};
static const unsigned char APP_JS[] = {
#include "app.js.inc"
};
static const unsigned char CHANGES_JS[] = {
#include "changes.js.inc"
};
static const unsigned char CHART_JS[] = {
#include "chart.js.inc"
};
static const unsigned char DOM_JS[] = {
#include "dom.js.inc"
};
static const unsigned char FORMAT_JS[] = {
#include "format.js.inc"
};
static const unsigned char HOST_JS[] = {
#include "host.js.inc"
};
static const unsigned char KEYS_JS[] = {
#include "keys.js.inc"
};
static const unsigned char LINEAGE_JS[] = {
#include "lineage.js.inc"
};
static const unsigned char LOG_JS[] = {
#include "log.js.inc"
};
static const unsigned char PATCH_JS[] = {
#include "patch.js.inc"
};
static const unsigned char RUN_JS[] = {
#include "run.js.inc"
};
static const unsigned char RUNS_JS[] = {
#include "runs.js.inc"
};
static const unsigned char SANDBOX_JS[] = {
#include "sandbox.js.inc"
};
static const unsigned char SANDBOXES_JS[] = {
#include "sandboxes.js.inc"
};

typedef struct PageFile {
    const char *name, *type;
    const unsigned char *data;
    size_t size;
} PageFile;

static const PageFile PAGE = {"", HTML, INDEX_HTML, sizeof INDEX_HTML};
static const PageFile FILES[] = {
    {"console.css", CSS, CONSOLE_CSS, sizeof CONSOLE_CSS},
    {"icon.svg", SVG, ICON_SVG, sizeof ICON_SVG},
    {"api.js", SCRIPT, API_JS, sizeof API_JS},
    {"app.js", SCRIPT, APP_JS, sizeof APP_JS},
    {"changes.js", SCRIPT, CHANGES_JS, sizeof CHANGES_JS},
    {"chart.js", SCRIPT, CHART_JS, sizeof CHART_JS},
    {"dom.js", SCRIPT, DOM_JS, sizeof DOM_JS},
    {"format.js", SCRIPT, FORMAT_JS, sizeof FORMAT_JS},
    {"host.js", SCRIPT, HOST_JS, sizeof HOST_JS},
    {"keys.js", SCRIPT, KEYS_JS, sizeof KEYS_JS},
    {"lineage.js", SCRIPT, LINEAGE_JS, sizeof LINEAGE_JS},
    {"log.js", SCRIPT, LOG_JS, sizeof LOG_JS},
    {"patch.js", SCRIPT, PATCH_JS, sizeof PATCH_JS},
    {"run.js", SCRIPT, RUN_JS, sizeof RUN_JS},
    {"runs.js", SCRIPT, RUNS_JS, sizeof RUNS_JS},
    {"sandbox.js", SCRIPT, SANDBOX_JS, sizeof SANDBOX_JS},
    {"sandboxes.js", SCRIPT, SANDBOXES_JS, sizeof SANDBOXES_JS},
};

static const char *const FIELDS[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
     "img-src 'self' data:; worker-src 'none'; base-uri 'none'; form-action 'none'; "
     "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"},
    /* A sandbox's page gets no handle on this window, and does not share its process. */
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Embedder-Policy", "require-corp"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},
};

/* A Host of the form PORT-ID.DOMAIN is a sandbox's, even with a port that is not forwarded. No
 * token may be typed into a page of that origin. */
static bool claims(const Call *call) {
    const char *host = http_get(&call->head, "Host") ?: "";
    size_t digits = strspn(host, "0123456789");
    return digits == 0 || host[digits] != '-';
}

static void send_file(Call *call, const PageFile *file) {
    for (size_t i = 0; i < COUNT(FIELDS); i++)
        http_add(&call->reply, FIELDS[i][0], FIELDS[i][1]);
    call_reply(call, 200, file->type, file->data, file->size);
}

static void route_page(Call *call) {
    send_file(call, &PAGE);
}

/* The page's links are relative, so that a proxy may serve it beneath a path. */
static void route_slash(Call *call) {
    http_add(&call->reply, "Location", ".." CONSOLE_PATH);
    call_reply(call, 308, NULL, NULL, 0);
}

static void route_file(Call *call) {
    for (size_t i = 0; i < COUNT(FILES); i++)
        if (streq(FILES[i].name, call->params[0])) {
            send_file(call, &FILES[i]);
            return;
        }
    call_refuse(call, 404, "not_found", "the console has no such file");
}

static const Route ROUTES[] = {
    {"GET", CONSOLE_PATH, BODY_NONE, route_page, .public = true},
    {"GET", CONSOLE_PATH "/", BODY_NONE, route_slash, .public = true},
    {"GET", CONSOLE_PATH "/{file}", BODY_NONE, route_file, .public = true},
    {0},
};

const Api CONSOLE_API = {ROUTES, claims, call_authenticate_bearer, v1_error_body};
