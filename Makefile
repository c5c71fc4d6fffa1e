# Every target sets up what it needs. See README.md.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
SOURCE := $(wildcard *.py) extractors jobs manifests pipeline store

# Paths reach the shell as variables, so spaces, quotes and dollar signs in them stay text.
export EXTRACT_SOURCE := $(if $(value VIDEOS),$(value VIDEOS),build/samples)
export EXTRACT_STORE := $(or $(value OUT),output/$(if $(value VIDEOS),features,samples).zarr)
export EXTRACT_RECIPE := $(value RECIPE)
export BENCHMARK_DATA := $(value DATA)
unexport VIDEOS OUT RECIPE DATA

.PHONY: install extract test test-detectron2 test-gpu lint bench quality examples samples

install: .venv/.installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/python -m pip install --quiet -e '.[dev]'
	touch $@

# Without --no-deps, OpenVINO brings a package that reports usage over the network.
.venv/.bench: .venv/.dev
	$(BIN)/python -m pip install --quiet -e '.[bench]'
	$(BIN)/python -m pip install --quiet --no-deps openvino
	touch $@

samples: install
	$(BIN)/python -m vidgraph.manifests.samples build/samples

extract: install $(if $(value VIDEOS),,samples)
	@$(BIN)/vidgraph extract -o "$$EXTRACT_STORE" $(if $(value RECIPE),--recipe "$$EXTRACT_RECIPE") \
		--page "output/$$(basename -- "$$EXTRACT_STORE" .zarr).html" $(ARGS) -- "$$EXTRACT_SOURCE"

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

build/detectron2/.installed: environment-detectron2.yml pyproject.toml
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/detectron2" --file $<
	build/detectron2/bin/python -m pip install --quiet -e . pytest
	touch $@

test-detectron2: build/detectron2/.installed
	build/detectron2/bin/python -c "import detectron2"
	build/detectron2/bin/python -m pytest tests/extractors/objects/detectors/test_detectron2_rcnn.py

# Installs nothing, and needs no network and no Ray. It runs $(PYTHON) as it is.
test-gpu: export PYTHONPATH := $(CURDIR)/build/path$(if $(PYTHONPATH),:$(PYTHONPATH))
test-gpu:
	mkdir -p build/path/vidgraph
	ln -sf $(addprefix ../../../,$(SOURCE) examples) build/path/vidgraph
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'no CUDA device'"
	$(PYTHON) -m pytest -m gpu tests/gpu tests/extractors/objects/detectors/test_torchvision_rcnn.py
	$(PYTHON) -m benchmarks.gpu $(ARGS)

# mypy names a package after its folder, so it reads the source through links in one called vidgraph.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/vidgraph
	ln -sf $(addprefix ../../../,$(SOURCE)) build/typing/vidgraph
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p vidgraph

bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed --data "$${BENCHMARK_DATA:?set DATA; see docs/speed.md}"

quality: .venv/.bench
	$(BIN)/python -m benchmarks.quality --data "$${BENCHMARK_DATA:?set DATA; see docs/speed.md}"

examples: .venv/.dev
	$(BIN)/python -m vidgraph.examples.all
