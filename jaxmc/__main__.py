from jaxmc.cli import main

raise SystemExit(main())
