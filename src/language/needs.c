#include "language/needs.h"

void runtime_clear(Runtime *runtime) {
    free(runtime->program);
    strv_clear(&runtime->prefixes);
    strv_clear(&runtime->links);
    strv_clear(&runtime->path);
    strv_clear(&runtime->env);
    strv_clear(&runtime->executes);
    strv_clear(&runtime->first_step);
    *runtime = (Runtime){0};
}
