"""Fine-tune Hub models on your own GPUs."""
