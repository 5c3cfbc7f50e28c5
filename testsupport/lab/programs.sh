# What a scenario's `run` can call. It is built into the image, so no pod's spec shows it.
log() { echo "$(date -u +%FT%TZ) $*"; }
idle() { exec sleep 2147483647; }
healthy() { mkdir -p /dev/shm/www; echo ok >/dev/shm/www/healthz; }
serve() { healthy; log INFO listening on :8080; exec httpd -f -p 8080 -h /dev/shm/www; }

# Stays up, and is ready for as long as the command in its arguments succeeds.
ready_while() {
    mkdir -p /dev/shm/www
    httpd -p 8080 -h /dev/shm/www
    log INFO listening on :8080
    while :; do
        if said=$("$@" 2>&1); then
            healthy
            log INFO request served
        else
            rm -f /dev/shm/www/healthz
            log ERROR $said
        fi
        sleep 15
    done
}

fetch() { said=$(wget -q -O /dev/null "$1" 2>&1) || { echo "GET $1 failed: ${said#wget: }"; false; }; }
depend_on() { ready_while fetch "$1"; }

store() {
    said=$(printf '%s\r\nSET session 1\r\nQUIT\r\n' "${REDIS_PASSWORD:+AUTH $REDIS_PASSWORD}" |
        { cat; sleep 2; } | nc "$REDIS_HOST" 6379 2>&1 | tr -d '\r' | grep -v '^+OK' | head -n 1)
    [ -z "$said" ] || { echo "redis $REDIS_HOST:6379: ${said#-}"; false; }
}
depend_on_redis() { ready_while store; }
