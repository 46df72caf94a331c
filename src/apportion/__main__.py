"""`python -m apportion`."""

import sys

from apportion.cli import main

if __name__ == "__main__":
    sys.exit(main())
