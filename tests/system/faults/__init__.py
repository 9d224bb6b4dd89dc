"""The faults in docs/faults.md, with real processes, PostgreSQL, Redis and the scripted trainer.

They share one cluster, so each leaves it as it found it.
"""
