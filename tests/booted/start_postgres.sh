#!/usr/bin/env bash
# In the stand-in image: makes a role and a database named POSTGRES_USER, once, and then serves.
set -euo pipefail

if [[ ! -s $PGDATA/PG_VERSION ]]; then
    initdb --username "${POSTGRES_USER:?}" --pwfile <(echo "${POSTGRES_PASSWORD:?}") \
        --auth scram-sha-256 --encoding UTF8
    echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
fi
exec postgres -c listen_addresses='*'
