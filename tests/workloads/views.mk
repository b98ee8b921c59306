TYPED_PYTHON += tests/workloads/paced_job.py tests/workloads/page_job.py
