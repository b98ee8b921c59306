# What the tests of late ranks run.

TYPED_PYTHON += tests/workloads/rank_job.py
