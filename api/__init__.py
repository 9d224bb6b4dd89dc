"""The HTTP service: routes, event streams, the dashboard and the scheduling loop."""
