"""What a finished job publishes besides its SavedModel."""
