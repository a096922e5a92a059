"""Run the command as ``python -m bayes_dgtm.cli``."""

from bayes_dgtm.cli import main

raise SystemExit(main())
