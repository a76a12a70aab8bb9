import sys

from allograph.cli import main

sys.exit(main())
