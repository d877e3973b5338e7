/* Runs that each hold a part of the budget and wait for more would wait for ever, and so would one
 * whose result is larger than the whole. So when no reply is left to be read, one charge at a time
 * may go past the limit. */
#include "server/core/budget.h"

#include "base/loop/timer.h"
#include "base/loop/worker.h"
#include "base/text.h"

/* Jansson's empty object is its largest value, with the entry that holds it. */
#define VALUE_BYTES 320
/* Handling a value takes about as long as handling this many bytes of a string. */
#define VALUE_WEIGHT 32

static bool has_room(const Budget *budget, uint64_t size) {
    return budget->held + size <= budget->limit;
}

static bool fits(const Charge *charge, uint64_t size) {
    const Budget *budget = charge->budget;
    return charge->size + size <= CHARGE_SMALL || has_room(budget, size) ||
           (charge->is_reply && budget->unsent == 0);
}

void charge_add(Charge *charge, uint64_t size) {
    charge->size += size;
    charge->budget->held += size;
    charge->budget->unsent += charge->is_reply ? size : 0;
    charge->budget->lasting += charge->lasts ? size : 0;
}

int charge_check(const Charge *charge, uint64_t size, Error *error) {
    if (charge->lasts && size > 0 && charge->budget->lasting + size > charge->budget->limit / 2)
        return fail_as(error, ERROR_OVERLOADED,
                       "the metadata, policies and commands of this token's sandboxes fill %ju MiB "
                       "of the server's memory; end some",
                       (uintmax_t)(charge->budget->limit / 2 / MIB));
    if (!fits(charge, size))
        return fail_as(error, ERROR_OVERLOADED,
                       "this token's requests and unread replies fill its %ju MiB of the server's "
                       "memory",
                       (uintmax_t)(charge->budget->limit / MIB));
    return 0;
}

int charge_try(Charge *charge, uint64_t size, Error *error) {
    TRY(charge_check(charge, size, error));
    charge_add(charge, size);
    return 0;
}

static void start_waiting(Charge *charge) {
    if (!charge->waits)
        LIST_INSERT_HEAD(&charge->budget->waiting, charge, link);
    charge->waits = true;
}

static void stop_waiting(Charge *charge) {
    if (charge->waits)
        LIST_REMOVE(charge, link);
    charge->waits = false;
}

/* The list has the newest first, and the oldest should be the first to ask again. */
static void wake_all(Budget *budget) {
    LIST_HEAD(, Charge) oldest_first = {0};
    Charge *charge;
    while ((charge = LIST_FIRST(&budget->waiting))) {
        stop_waiting(charge);
        LIST_INSERT_HEAD(&oldest_first, charge, link);
    }
    LIST_FOREACH (charge, &oldest_first, link)
        event_soon(charge->wake);
}

bool charge_reserve(Charge *charge, uint64_t size) {
    Budget *budget = charge->budget;
    if (!has_room(budget, size) && budget->overdrawn != charge) {
        if (budget->overdrawn || budget->unsent > 0) {
            start_waiting(charge);
            return false;
        }
        budget->overdrawn = charge;
    }
    stop_waiting(charge);
    charge_add(charge, size);
    return true;
}

bool charge_awaits_readers(Charge *charge) {
    if (has_room(charge->budget, 0) || charge->budget->unsent == 0)
        return false;
    start_waiting(charge);
    return true;
}

void charge_make_reply(Charge *charge) {
    charge->budget->unsent += charge->is_reply ? 0 : charge->size;
    charge->is_reply = true;
}

void charge_clear(Charge *charge) {
    Budget *budget = charge->budget;
    stop_waiting(charge);
    if (!budget || (charge->size == 0 && budget->overdrawn != charge))
        return;
    if (budget->overdrawn == charge)
        budget->overdrawn = NULL;
    charge_add(charge, -charge->size);
    wake_all(budget);
}

uint64_t cost_of_text(const void *data, size_t size) {
    bool is_text = utf8_valid(data, size);
    uint64_t cost = is_text ? size : size + size / 3 * 4;
    for (const uint8_t *at = data, *end = at + size; at < end; at++) {
        if (*at == '\n' || *at == '"' || *at == '\\')
            cost += strlen("\\");
        else if (*at < ' ')
            cost += strlen("u0000");
        else if (*at > 0x7f)
            cost += 2; /* as U+FFFD, or as its part of a \u escape */
    }
    return cost;
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson's parser bounds the depth */
uint64_t cost_of_json(json_t *value) {
    uint64_t cost = VALUE_BYTES + json_string_length(value);
    const char *key;
    json_t *item;
    size_t i;
    json_object_foreach (value, key, item)
        cost += strlen(key) + cost_of_json(item);
    json_array_foreach (value, i, item)
        cost += cost_of_json(item);
    return cost;
}

/* NOLINTNEXTLINE(misc-no-recursion): as above */
uint64_t json_weight(const json_t *value, uint64_t limit) {
    uint64_t weight = VALUE_WEIGHT + json_string_length(value);
    for (size_t i = 0; i < json_array_size(value) && weight <= limit; i++)
        weight += json_weight(json_array_get(value, i), limit - weight);
    for (void *at = json_object_iter((json_t *)value); at && weight <= limit;
         at = json_object_iter_next((json_t *)value, at))
        weight +=
            json_object_iter_key_len(at) + json_weight(json_object_iter_value(at), limit - weight);
    return weight;
}

bool json_is_heavy(const json_t *value) {
    return json_weight(value, LOOP_BYTES_MAX) > LOOP_BYTES_MAX;
}

uint64_t result_weight(const Result *result) {
    const json_t *parts[] = {result->files, result->deleted, result->results, result->error};
    uint64_t weight = buf_size(&result->out.kept) + buf_size(&result->err.kept);
    for (size_t i = 0; i < COUNT(parts); i++)
        weight += json_weight(parts[i], UINT64_MAX);
    return weight;
}
