"""Every change to a job's state or attempts, each inside one transaction."""
