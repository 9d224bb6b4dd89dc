"""The Celery worker: it fetches inputs, supervises trainers and publishes their output."""
