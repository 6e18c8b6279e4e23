# CORDON_API_KEY=... docker compose -f deploy/compose.yaml up
services:
  cordon:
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

volumes:
  data:
