"""The program that runs inside a sandbox, on whatever Python 3.8 or later is there.

Its modules are sent to it at the start, so they import only each other and the standard library. Every run waits for
that start, so they also do without the slow imports: json, re, typing, pathlib, dataclasses and subprocess.
"""
