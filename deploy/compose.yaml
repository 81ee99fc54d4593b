# Two nodes behind nginx. See docs/cluster.md.
name: codemode

x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    DATABASE_URL: postgresql://codemode:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/codemode
    REDIS_URL: redis://redis:6379/0
    CODEMODE_SECRET_KEY: ${CODEMODE_SECRET_KEY:?set it to 32 or more random characters}
    CODEMODE_PUBLIC_URL: ${CODEMODE_PUBLIC_URL:-http://localhost:8080}
    CODEMODE_PROXIES: ${CODEMODE_PROXIES:-1}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 2g
  stop_grace_period: 16m # a node exits as soon as its scripts end, and a policy may give one 15 minutes
  restart: unless-stopped

services:
  node1:
    <<: *node
    volumes: ["node1:/data"]
  node2:
    <<: *node
    volumes: ["node2:/data"]
  nginx:
    image: nginxinc/nginx-unprivileged:stable
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:
      node1: {condition: service_healthy}
      node2: {condition: service_healthy}
    restart: unless-stopped
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: codemode
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, codemode]
      interval: 2s
      retries: 30
    restart: unless-stopped
  redis:
    image: redis:7
    command: [redis-server, --save, ""] # nothing in it needs to last
    restart: unless-stopped

volumes:
  node1:
  node2:
  postgres:
