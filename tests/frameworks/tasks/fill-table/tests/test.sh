#!/bin/bash
set -e
: < /dev/tcp/index.test/80
apt-get install -y jq
rows=$(sudo -u postgres psql -At -c 'select json_agg(answers) from answers' || echo '[]')
jq 'if . == [{value: 42}] then 1 else 0 end' <<< "$rows" > /logs/verifier/reward.txt
