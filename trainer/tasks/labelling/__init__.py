"""What the tasks that label tokens share."""
