TYPED_PYTHON += tests/workloads/paced_job.py
