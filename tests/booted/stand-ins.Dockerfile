# Debian's PostgreSQL and HAProxy, as stand-ins for the registry's images that deploy/compose.yaml
# names. Each has only the paths and variables that the Compose file relies on.
FROM debian:12-slim AS haproxy
RUN apt-get update && apt-get install -y --no-install-recommends haproxy
USER haproxy
CMD ["haproxy", "-W", "-db", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]

FROM debian:12-slim AS postgres
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-15 \
    && install -d -o postgres -g postgres -m 700 /var/lib/postgresql/data
COPY start_postgres.sh /
USER postgres
ENV PATH=/usr/lib/postgresql/15/bin:/usr/bin PGDATA=/var/lib/postgresql/data
STOPSIGNAL SIGINT
CMD ["/start_postgres.sh"]
