# Sourced by .ci/run: a throwaway PostgreSQL for the tests of the SQL export, stopped when the shell exits.
# It listens only on a Unix socket in a private folder.

postgres_programs() {
    local programs
    programs=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort --version-sort | tail -n 1)
    [ -x "$programs/initdb" ] && echo "$programs"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# The server refuses to run as root.
as_owner() {
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}

stop_postgres() {
    if [ -f "$cluster/data/postmaster.pid" ]; then
        as_owner "$postgres/pg_ctl" stop --pgdata "$cluster/data" --mode immediate --silent || true
    fi
    rm -rf "$cluster"
}

if ! postgres=$(postgres_programs); then
    as_root apt-get update --quiet
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends postgresql
    postgres=$(postgres_programs)
fi

cluster=$(mktemp --directory /tmp/separatrix-postgres.XXXXXX)
trap stop_postgres EXIT
[ "$(id -u)" != 0 ] || chown postgres "$cluster"
as_owner "$postgres/initdb" --pgdata "$cluster/data" --username postgres --auth trust --encoding UTF8 \
    --locale C --no-sync >/dev/null
as_owner "$postgres/pg_ctl" start --pgdata "$cluster/data" --log "$cluster/log" --wait --silent \
    --options "-c listen_addresses= -c unix_socket_directories=$cluster -c fsync=off"
export SEPARATRIX_POSTGRES="host=$cluster user=postgres dbname=postgres"
