# PostgreSQL, Airflow, MLflow and the embedding service. See docs/deployment.md.
# `make .env` writes the secrets. ./data holds tasa.yaml and the event files.
name: tasa

x-image: &image
  image: tasa:0.3.0
  pull_policy: never
  init: true
  restart: unless-stopped

x-tasa: &tasa
  TASA_HOME: /var/lib/tasa/home
  TASA_CONFIG: /data/tasa.yaml
  TASA_MLFLOW__TRACKING_URI: http://mlflow:5000
  TASA_MLFLOW__UI_URL: http://127.0.0.1:5000
  MLFLOW_TRACKING_USERNAME: admin
  MLFLOW_TRACKING_PASSWORD: ${MLFLOW_PASSWORD:?run make .env}

x-airflow-environment: &airflow-environment
  <<: *tasa
  AIRFLOW_HOME: /var/lib/tasa/airflow
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://tasa:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/airflow
  AIRFLOW__CORE__EXECUTOR: LocalExecutor
  AIRFLOW__CORE__PARALLELISM: "4"
  AIRFLOW__CORE__DAGS_FOLDER: /opt/tasa/dags
  AIRFLOW__CORE__PLUGINS_FOLDER: /opt/tasa/plugins
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api-server:8080/execution/
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /var/lib/tasa/airflow/passwords.json
  AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
  AIRFLOW__API__WORKERS: "1"
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run make .env}
  AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL: "300"
  AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL: "1"

x-airflow: &airflow
  <<: *image
  environment: *airflow-environment
  volumes:
    - home:/var/lib/tasa/home
    - airflow:/var/lib/tasa/airflow
    - ./data:/data:ro
  depends_on:
    airflow-init: {condition: service_completed_successfully}

x-healthcheck: &healthcheck
  interval: 20s
  timeout: 20s
  retries: 5
  start_period: 90s

services:
  postgres:
    image: postgres:17.6-bookworm
    restart: unless-stopped
    user: postgres
    environment:
      POSTGRES_USER: tasa
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
      POSTGRES_DB: airflow
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *healthcheck
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tasa, --dbname, mlflow]
      interval: 5s

  airflow-init:
    <<: *airflow
    build: .  # only here: services that each build one tag collide
    pull_policy: build
    restart: "no"
    environment:
      <<: *airflow-environment
      PASSWORDS: '{"admin": "${AIRFLOW_PASSWORD:?run make .env}"}'
    command:
      - sh
      - -c
      - umask 077 && printenv PASSWORDS > /var/lib/tasa/airflow/passwords.json && airflow db migrate
    depends_on:
      postgres: {condition: service_healthy}

  airflow-api-server:
    <<: *airflow
    command: [airflow, api-server, --host, 0.0.0.0, --port, "8080"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]

  airflow-scheduler:
    <<: *airflow
    # Task logs are on the shared volume, so no log server is needed.
    command: [airflow, scheduler, --skip-serve-logs]
    depends_on:
      airflow-api-server: {condition: service_healthy}
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  airflow-dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  mlflow:
    <<: *image
    working_dir: /var/lib/tasa/mlflow  # its users are in a SQLite file here
    command:
      - sh
      - -c
      - >-
        mlflow db upgrade "$$MLFLOW_BACKEND_STORE_URI" &&
        exec mlflow server --app-name basic-auth --host 0.0.0.0 --port 5000 --workers 1
        --artifacts-destination /var/lib/tasa/mlflow/artifacts
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://tasa:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/mlflow
      MLFLOW_AUTH_ADMIN_USERNAME: admin
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?run make .env}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?run make .env}
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:5000,localhost:5000
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_ENABLE_AI_GATEWAY: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_MODEL_CATALOG_URI: ""
    ports: ["127.0.0.1:5000:5000"]
    volumes:
      - mlflow:/var/lib/tasa/mlflow
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  embeddings:
    <<: *image
    command: [tasa, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *tasa
      TASA_SERVICE__API_KEY: ${TASA_API_KEY:?run make .env}
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - home:/var/lib/tasa/home
      - ./data:/data:ro
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]

configs:
  databases:
    content: CREATE DATABASE mlflow;

volumes:
  postgres:
  airflow:
  mlflow:
  home:
