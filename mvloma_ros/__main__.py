import sys

from mvloma_ros.cli.main import main

sys.exit(main())
