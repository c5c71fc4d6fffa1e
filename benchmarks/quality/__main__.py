"""Every benchmark of this folder."""

from ..report import run_all

run_all(__package__)
