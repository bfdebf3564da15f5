PYTHON ?= python3
BIN := .venv/bin
STUBS_OUT ?= proto
MODELS := core/fogward_core/models/shipped

# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint stubs check-stubs priors models dashboards picture references bench

# Only a model file needs ONNX Runtime.
WANTS_ONNX = $(filter transformer hybrid --model,$(subst =, ,$(ARGS)))

demo: .venv/.runtime $(if $(WANTS_ONNX),.venv/.onnx)
	@$(BIN)/fogward demo $(ARGS)

# Many tests wait for other processes, so three workers suit two cores.
test: .venv/.dev
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder --durations 20 $(ARGS)

lint: .venv/.deep check-stubs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: .venv/.dev
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -I proto \
		--python_out=$(STUBS_OUT) --mypy_out=$(STUBS_OUT) proto/fogward_proto/v1/*.proto

check-stubs: .venv/.dev
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(MAKE) -s stubs STUBS_OUT="$$fresh" && \
	diff -r -x '*.proto' -x '__*' "$$fresh/fogward_proto/v1" proto/fogward_proto/v1 || \
	{ echo "The stubs are stale: run 'make stubs'."; exit 1; }

priors: .venv/.runtime
	$(BIN)/fogward prior $(MODELS)/starter.safetensors
	$(BIN)/fogward prior $(MODELS)/demo.safetensors --demo

models: .venv/.deep
	$(BIN)/fogward train transformer-small --dataset generator --out $(MODELS)/transformer.safetensors
	$(BIN)/fogward train hybrid --dataset generator --out $(MODELS)/hybrid.safetensors

dashboards: .venv/.dev
	$(BIN)/python -m deploy.grafana.dashboards

picture: .venv/.dev
	$(BIN)/python docs/draw_demo.py
	$(BIN)/python -m docs.draw_console

references: .venv/.dev
	$(BIN)/python docs/generate_references.py

# The peers' packages stay out of the environment that the tests run in.
bench: .venv-bench/.ready
	.venv-bench/bin/python -m benchmarks.speed
	.venv-bench/bin/python -m benchmarks.sources

$(BIN)/pip:
	@$(PYTHON) deploy/check_python.py || \
	{ echo "Name another Python, as in 'make demo PYTHON=python3.13', or run 'docker compose up'."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[demo]'
	@touch $@

.venv/.onnx: .venv/.runtime
	$(BIN)/pip install -q -c constraints.txt -e '.[onnx]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.runtime .venv/.onnx

# torch is large, so `make test` leaves it out, and skips the tests that need it.
.venv/.deep: .venv/.dev
	$(BIN)/pip install -q -c constraints.txt -e '.[deep]'
	@touch $@

.venv-bench/.ready: pyproject.toml constraints.txt benchmarks/requirements.txt
	@$(PYTHON) deploy/check_python.py
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -c constraints.txt -e '.[demo]' -r benchmarks/requirements.txt
	@touch $@
