"""Benchmarks. Run each as `.venv/bin/python -m bench.NAME`."""
