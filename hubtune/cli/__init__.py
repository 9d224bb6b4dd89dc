"""The `hubtune` command."""
