#!/bin/bash
set -e
[ "$(id -un) $PWD" = "dev /home/dev" ]
# The agent has no network, where the verifier has.
if (: < /dev/tcp/index.test/80); then exit 1; fi
sudo service postgresql start
sudo -u postgres psql -c 'create table answers as select 42 as value'
