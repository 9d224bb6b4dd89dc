import sys

from .fork_server import serve
from .process import main

if sys.argv[1:] == ["--fork-server"]:
    serve()
else:
    main()
