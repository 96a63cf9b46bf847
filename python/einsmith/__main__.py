import sys

from einsmith._cli.main import main

sys.exit(main())
