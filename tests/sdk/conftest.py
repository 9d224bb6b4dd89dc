from tests.sdk.relay import relay
from tests.sdk.trained import service, shared_service

__all__ = ["relay", "service", "shared_service"]
