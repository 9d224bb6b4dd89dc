"""Tables to predict on. Unlike in training, the wanted columns are known, and show the header."""
