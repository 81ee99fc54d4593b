#!/usr/bin/env python
from codemode_platform.cli import main

if __name__ == "__main__":
    main()
