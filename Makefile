PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo up test lint

install: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tasa needs Python 3.11 or newer: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: $(INSTALLED)
	$(BIN)/tasa demo

# Until there is a home or a tasa.yaml of your own, this shows the demo's.
up: $(INSTALLED)
	$(BIN)/tasa up $(if $(or $(TASA_HOME),$(wildcard .tasa tasa.yaml)),,$(if $(wildcard .tasa-demo),--home .tasa-demo))

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The secrets of docker-compose.yaml.
.env:
	umask 077 && for name in POSTGRES_PASSWORD AIRFLOW_PASSWORD AIRFLOW_JWT_SECRET MLFLOW_PASSWORD MLFLOW_SECRET_KEY TASA_API_KEY; \
	do echo "$$name=$$($(PYTHON) -c 'import secrets; print(secrets.token_hex(32))')"; done > $@
