PYTHON ?= python3
# DVC runs each stage as `python -m stages.NAME`, so the environment has to be first on the path.
ACTIVE = PATH="$(CURDIR)/.venv/bin:$$PATH"

.PHONY: run test lint generated test-gpu test-xla benchmark .venv

run: .venv .git
	$(ACTIVE) dvc repro

test: lint
	$(ACTIVE) OMP_NUM_THREADS=1 pytest -n 2 --dist loadfile

lint: .venv/dev-installed
	$(ACTIVE) ruff check .
	$(ACTIVE) ruff format --check .
	$(ACTIVE) mypy
	$(ACTIVE) lint-imports

generated: .venv
	$(ACTIVE) python -m tools.generate

benchmark: .venv
	$(ACTIVE) python -m benchmarks.pipeline

.venv: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "allograph needs Python 3.11 or later: make run PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -r requirements.txt
	.venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps -e .
	touch $@

# TLTK, for Thai IPA, pins a scikit-learn that it does not need for that, so it comes without its dependencies.
.venv/dev-installed: .venv/installed requirements-dev.txt
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -r requirements-dev.txt
	.venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps tltk==1.11
	touch $@

# A source archive has no repository, and DVC's experiments and metrics need one with a commit.
.git:
	git init -q
	git add -A
	git -c user.name="$$(git config user.name || echo allograph)" \
	    -c user.email="$$(git config user.email || echo allograph@localhost)" commit -qm "Start from a source archive"

test-gpu: .venv/dev-installed
	$(ACTIVE) python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "PyTorch finds no CUDA device.")'
	$(ACTIVE) OMP_NUM_THREADS=1 pytest --gpu -n 4 tests/training/test_gpu.py tests/models/test_families.py

# torch-xla needs an older torch, so it has an environment of its own.
test-xla: .venv-xla/installed
	PJRT_DEVICE=CPU .venv-xla/bin/python -m pytest tests/training/test_xla.py

.venv-xla/installed: requirements.txt
	$(PYTHON) -m venv .venv-xla
	grep -v '^torch==' requirements.txt > .venv-xla/requirements.txt
	.venv-xla/bin/python -m pip install --quiet torch==2.9.0 torch-xla==2.9.0 pytest -r .venv-xla/requirements.txt
	touch $@
