"""`hubtune doctor`: what this host needs, whether it has it, and how to put it right."""
