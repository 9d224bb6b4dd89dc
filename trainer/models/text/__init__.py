"""Text encoders: Hugging Face's, on one transformer that their configs drive, and KerasHub's."""
