/* Whom a call acts as. With a writable root that may be root or any account of the image. */
#pragma once

#include "server/e2b/sandbox.h"

#define ACCOUNT_NAME_MAX 32

typedef struct E2bAccount {
    char
        user[ACCOUNT_NAME_MAX + 1]; /* for a policy or a FileRequest; empty for the sandbox's own */
    char home[sizeof "/home/" + ACCOUNT_NAME_MAX];
    /* Otherwise `home` is only where relative paths start, and may not exist. */
    bool is_usual;
} E2bAccount;

/* Whether calls to such a sandbox may choose their account. */
bool e2b_offers_accounts(const Service *service, bool writable_root);
/* For a writable root. */
int e2b_account_named(const char *name, E2bAccount *out, Error *error);
/* The one that the call names, or else the template's. `call` may be NULL. */
int e2b_account_of(const Call *call, const E2bSandbox *e2b, E2bAccount *out, Error *error);
/* Makes a request in the sandbox run as that account, in `cwd` or else in its usual folder. */
int e2b_run_as(const E2bSandbox *e2b, const E2bAccount *account, const char *cwd,
               RunRequest *request, Error *error);
/* Appends the arguments of a command that gives an image the account `user`. It needs root. */
void e2b_add_user_command(Strv *args);
