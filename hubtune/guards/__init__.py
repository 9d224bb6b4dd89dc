"""What a job may read and reach."""
