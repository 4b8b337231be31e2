import sys

from opconform.conformance.cli import main

sys.exit(main())
