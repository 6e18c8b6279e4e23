# One host, on port 8787:
#   CORDON_API_KEY=... docker compose -f deploy/compose.yaml up
# Three replicas on PostgreSQL, behind a balancer on port 8080:
#   CORDON_API_KEY=... CORDON_SEAL_KEY=... POSTGRES_PASSWORD=... \
#     docker compose -f deploy/compose.yaml --profile replicas up balancer
services:
  cordon: &cordon
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      CORDON_API_KEY: ${CORDON_API_KEY:?set it to 16 or more characters}
    ports:
      - 127.0.0.1:8787:8787
    volumes:
      - data:/var/lib/cordon
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges=true
      # Docker's defaults forbid the namespaces and mounts that a sandbox is made of.
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
      # A cgroup for each sandbox. It needs Docker 28, and the service as the container's first
      # process, so no `init: true`.
      - writable-cgroups=true
    stop_grace_period: 45s
    restart: unless-stopped

  # Compose would demand a required variable even when its profile is off. So this profile's two
  # secrets may be empty here, and PostgreSQL and the replicas then refuse to start.
  database:
    profiles: [replicas]
    image: postgres:17
    environment:
      POSTGRES_USER: cordon
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # While it is being set up, it listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cordon]
      interval: 2s
      retries: 60
    shm_size: 256m
    restart: unless-stopped

  replica-a: &replica
    <<: *cordon
    profiles: [replicas]
    environment:
      <<: &replica-environment
        CORDON_API_KEY: ${CORDON_API_KEY:?set it to 16 or more characters}
        CORDON_SEAL_KEY: ${CORDON_SEAL_KEY:-}
        CORDON_DATABASE_URL: postgresql://cordon@database/cordon
        # Outside the URL, a password needs no percent-encoding.
        PGPASSWORD: ${POSTGRES_PASSWORD:-}
      CORDON_NODE: a
      CORDON_ADVERTISE: http://replica-a:8787
    ports: []
    volumes:
      - replica-a:/var/lib/cordon
    depends_on:
      database:
        condition: service_healthy

  replica-b:
    <<: *replica
    environment:
      <<: *replica-environment
      CORDON_NODE: b
      CORDON_ADVERTISE: http://replica-b:8787
    volumes:
      - replica-b:/var/lib/cordon

  replica-c:
    <<: *replica
    environment:
      <<: *replica-environment
      CORDON_NODE: c
      CORDON_ADVERTISE: http://replica-c:8787
    volumes:
      - replica-c:/var/lib/cordon

  balancer:
    profiles: [replicas]
    image: haproxy:2.8
    environment:
      LISTEN: 0.0.0.0:8080
      FOLLOW_DNS: "1"
      REPLICA_A: replica-a:8787
      REPLICA_B: replica-b:8787
      REPLICA_C: replica-c:8787
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./haproxy-round-robin.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    depends_on: [replica-a, replica-b, replica-c]
    read_only: true
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges=true
    restart: unless-stopped

volumes:
  data:
  database:
  replica-a:
  replica-b:
  replica-c:
