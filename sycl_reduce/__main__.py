import os
import sys

# Python puts the current folder first, where the user's own files could hide standard modules.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]

from ._cli.main import main

sys.exit(main())
