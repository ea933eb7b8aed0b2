"""The papers' tables, and the shipped models' recipes. Each module is a ``task``, whose ``main`` takes the run."""
