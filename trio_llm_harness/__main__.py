"""`python -m trio_llm_harness`"""

import sys

from ._cli import main

if __name__ == "__main__":
    sys.exit(main())
