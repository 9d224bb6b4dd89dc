import io
import os
from contextlib import redirect_stdout


def printed_by(code, folder, key):
    os.chdir(folder)
    os.environ["HUBTUNE_TOKEN"] = key
    with redirect_stdout(io.StringIO()) as output:
        exec(code, {})
    return output.getvalue()
