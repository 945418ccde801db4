from fleetbench.cli import main

raise SystemExit(main())
