#include "server/core/oversight/operator.h"

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

int operator_check(const Tenant *tenant, Error *error) {
    if (tenant->is_operator)
        return 0;
    return fail_as(error, ERROR_DENIED,
                   "only a token with \"operator\": true in the config sees what others have");
}

int operator_audit(const Service *service, const Tenant *tenant, const char *request,
                   const char *id, Error *error) {
    cleanup_json json_t *fields = json_pack("{ss ss}", "who", tenant->name, "request", request);
    /* A record's head has no escapes. */
    if (strlen(id) >= ID_SIZE || id[strspn(id, ID_CHARACTERS)])
        return fail(error, ENOENT, "\"%.80s\" is not an id", id);
    return audit_append(service->engine->audit, "operator", id, fields, error);
}

int operator_open_saved(const Tenants *tenants, const char *id, Snapshot **out, Tenant **owner,
                        Error *error) {
    int result = -ENOENT;
    for (size_t i = 0; i < tenants->count && result < 0; i++) {
        *owner = &tenants->items[i];
        result = saved_open(*owner, id, out, error);
    }
    return result;
}

int operator_list_saved(const Tenants *tenants, json_t *list, Error *error) {
    for (const Tenant *tenant = tenants->items; tenant < tenants->items + tenants->count;
         tenant++) {
        size_t first = json_array_size(list);
        TRY(saved_list(tenant, list, error));
        for (size_t i = first; i < json_array_size(list); i++)
            json_object_set_new(json_array_get(list, i), "owner", json_string(tenant->name));
    }
    return 0;
}
