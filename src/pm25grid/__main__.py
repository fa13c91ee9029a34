import sys

from pm25grid.cli.main import main

sys.exit(main())
