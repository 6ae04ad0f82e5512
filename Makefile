# Each target makes the environment that it needs. TORCH is pinned because an open range pulls a CUDA build.
PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
EXTRAS ?= dev
XLA_VENV := .venv-xla
DEVICE ?= cuda
GPU_SECONDS ?= 460
BIN := $(VENV)/bin
# Tests start many child processes, and without cached bytecode each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE
# Two test processes share the cores, so each gets one.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2

.PHONY: demo test test-slow test-exhaustive test-outside test-runtimes test-tuned test-planted test-zoo test-compilers test-gpu gpu-packages test-xla test-versions lint docs bench

demo: $(VENV)/.ready
	$(BIN)/python examples/demo.py

test: $(VENV)/.ready
	$(PYTEST) -m "not slow" --dist loadfile

test-slow: $(VENV)/.ready
	$(PYTEST) -m "slow and not exhaustive" --dist loadgroup

test-exhaustive: $(VENV)/.ready
	$(PYTEST) -m exhaustive

# Modules that we did not write, under torch.compile and under ours.
test-outside: $(VENV)/.ready
	$(BIN)/python tests/outside/versus_torch.py

# OpenVINO and ONNX Runtime against eager, on ordinary and then on extreme values.
test-runtimes: $(VENV)/.ready
	for name in openvino onnxruntime; do for calls in steps opinfo programs; do \
		OMP_NUM_THREADS=1 $(BIN)/python tests/outside/runtimes.py $$name $$calls || exit 1; done; done

# Drawn models, tuned and then called, edited, copied, saved and loaded in any order, for 20 minutes.
test-tuned: $(VENV)/.ready
	for name in openvino onnxruntime inductor; do \
		OMP_NUM_THREADS=1 $(BIN)/python tests/outside/tuned_models.py $$name 7 || exit 1; done

# How often the checker catches a planted fault, and how often it blames a right backend.
test-planted: $(VENV)/.ready
	OMP_NUM_THREADS=1 $(BIN)/python tests/outside/blind_check.py
	OMP_NUM_THREADS=1 $(BIN)/python tests/outside/planted_rates.py aot_eager 150
	OMP_NUM_THREADS=1 $(BIN)/python tests/outside/planted_rates.py inductor 60

# Models as their users call them, each with `tune(model)`.
test-zoo: $(VENV)/.ready
	$(BIN)/python -m pip install -q -e ".[zoo]"
	$(BIN)/python tests/outside/zoo.py

# TVM, IREE and ExecuTorch, in an environment of their own.
test-compilers:
	$(MAKE) .venv-compilers/.ready VENV=.venv-compilers EXTRAS=test,bench,tvm,iree,executorch
	for name in tvm_relax iree executorch; do \
		.venv-compilers/bin/python tests/outside/compilers.py $$name && .venv-compilers/bin/compilehub check $$name || exit 1; done

# With the machine's own Python and torch, and no network. The results go to gpu-results.json.
test-gpu:
	$(PYTHON) tests/gpu/run.py $(DEVICE) gpu-results.json $(GPU_SECONDS)

# What test-gpu needs besides torch, to be copied with the checkout to a machine that has no network.
gpu-packages:
	$(PYTHON) -m pip install -q --upgrade --target build/gpu-packages \
		charset-normalizer cloudpickle entrypoints hypothesis packaging platformdirs psutil pytest rich tomli

# torch_xla needs torch 2.9, our oldest, so the core tests run there too.
test-xla: $(XLA_VENV)/.ready
	OMP_NUM_THREADS=1 $(XLA_VENV)/bin/python -m pytest -q -n 2 -m "not slow" --dist loadfile

# The oldest Python with each dependency at its floor, and the newest with the newest torch. test-xla has the oldest torch.
test-versions:
	mkdir -p build
	grep -Eo '"[a-z-]+>=[0-9.]+' pyproject.toml | tr -d '"' | sed '/^torch>/d; /^setuptools/d; s/>=/==/' > build/floors.txt
	PIP_CONSTRAINT="$(abspath build/floors.txt)" $(MAKE) test PYTHON=python3.10 VENV=.venv-3.10 EXTRAS=test,nncf,onnxruntime,bench
	$(MAKE) test PYTHON=python3.13 VENV=.venv-3.13 EXTRAS=test TORCH=torch

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.ready
	$(BIN)/sphinx-build -q -E -W --keep-going docs build/docs

bench: $(VENV)/.ready
	PATH="$(abspath $(BIN)):$$PATH" sh benchmarks/run.sh results.jsonl

$(VENV)/.ready: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "$(TORCH)"
	$(BIN)/python -m pip install -q -e ".[$(EXTRAS)]"
	touch $@

$(XLA_VENV)/.ready: pyproject.toml
	test -x $(XLA_VENV)/bin/python || if command -v micromamba; then \
		micromamba create -q -y -p "$(abspath $(XLA_VENV))" -c conda-forge python=3.11 "pytorch-cpu=2.9" pip; \
	else $(PYTHON) -m venv $(XLA_VENV); fi
	$(XLA_VENV)/bin/python -m pip install -q -e ".[xla,test]"
	touch $@
