# The article's server versions, MariaDB and PgBouncer, for use through --server. See docs/servers.md.
services:
  postgres:
    image: postgres:18.6
    command: ["postgres", "-c", "max_connections=500"]
    environment:
      POSTGRES_USER: cancellab
      POSTGRES_DB: cancellab
      POSTGRES_PASSWORD: ${PGPASSWORD:?choose a password and export it as PGPASSWORD}
    ports: ["127.0.0.1:55432:5432"]
    tmpfs: [/var/lib/postgresql]
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=cancellab"]
      interval: 1s
      retries: 60

  mysql:
    image: mysql:8.4.13
    command: ["--max-connections=500"]
    environment:
      MYSQL_USER: cancellab
      MYSQL_DATABASE: cancellab
      MYSQL_PASSWORD: ${MYSQL_PWD:?choose a password and export it as MYSQL_PWD}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    ports: ["127.0.0.1:53306:3306"]
    tmpfs: [/var/lib/mysql]
    healthcheck:
      test: ["CMD", "mysqladmin", "ping", "--host=127.0.0.1", "--silent"]
      interval: 1s
      retries: 120

  mariadb:
    image: mariadb:10.11
    command: ["--max-connections=500"]
    environment:
      MARIADB_USER: cancellab
      MARIADB_DATABASE: cancellab
      MARIADB_PASSWORD: ${MYSQL_PWD:?choose a password and export it as MYSQL_PWD}
      MARIADB_RANDOM_ROOT_PASSWORD: "yes"
    ports: ["127.0.0.1:53307:3306"]
    tmpfs: [/var/lib/mysql]
    healthcheck:
      test: ["CMD", "healthcheck.sh", "--connect", "--innodb_initialized"]
      interval: 1s
      retries: 120

  pgbouncer:
    image: edoburu/pgbouncer:v1.24.1-p1
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      DB_HOST: postgres
      DB_USER: cancellab
      DB_PASSWORD: ${PGPASSWORD:?choose a password and export it as PGPASSWORD}
      AUTH_TYPE: scram-sha-256
      POOL_MODE: transaction
      DEFAULT_POOL_SIZE: "250"
      MAX_CLIENT_CONN: "1000"
    ports: ["127.0.0.1:56432:5432"]
