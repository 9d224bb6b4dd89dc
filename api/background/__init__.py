"""The loops that each API process runs beside its routes."""
