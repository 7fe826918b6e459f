# The article's server versions, for use through --server. See docs/servers.md.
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
