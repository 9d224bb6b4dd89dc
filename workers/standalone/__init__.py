"""`hubtune train`: one job with no server, on this machine or over a TFJob's pods."""
