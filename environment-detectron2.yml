# detectron2 is not on PyPI. This environment has it and the torch that it was built against; pip
# adds vidgraph and the rest. `make test-detectron2` does both. For a GPU, change cpu* to cuda*.
name: vidgraph-detectron2
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=0.6=cpu*
  - pytorch>=2.10
  - torchvision>=0.25
  - pip
