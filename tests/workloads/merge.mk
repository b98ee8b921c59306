TYPED_PYTHON += tests/workloads/torch_with_opencl.py
