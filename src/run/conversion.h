/* Turns bytes that the code wrote into JSON on a worker, for those over LOOP_BYTES_MAX. */
#pragma once

#include "run/state.h"

typedef struct Conversion Conversion;
/* It takes `value`, or else `why` is set. The Conversion is gone. */
typedef void Converted(void *arg, json_t *value, const Error *why);
/* Takes the contents of `bytes`: a bundle as result_parse_bundle() reads it, or else a file that is
 * wanted in base64. */
Conversion *conversion_start(Run *run, Buf *bytes, bool is_bundle, Converted *done, void *arg);
/* `done` does not follow. NULL is accepted. */
void conversion_cancel(Conversion *conversion);
