#pragma once

#include "policy/field.h"

extern const FieldType ALLOW_TYPE, HOSTS_TYPE, CA_FILE_TYPE, PROXY_TYPE, CREDENTIALS_TYPE;
extern const FieldType INDEX_TYPE, INDEX_ALLOW_TYPE, GROUPS_TYPE;
