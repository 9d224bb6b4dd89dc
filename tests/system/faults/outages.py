from contextlib import contextmanager


@contextmanager
def away(server, how):
    leave, come_back = {
        "frozen": (server.freeze, server.thaw),
        "stopped": (server.stop, lambda: server.start().wait_until_ready()),
        "killed": (server.kill, lambda: server.start().wait_until_ready()),
    }[how]
    leave()
    try:
        yield
    finally:
        come_back()
